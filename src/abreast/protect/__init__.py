"""Which of a unit's changes touch what judges it, and the trees that show whether that mattered."""

from abreast.protect.protection import Protection, restored

__all__ = ["Protection", "restored"]
