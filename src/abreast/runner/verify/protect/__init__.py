"""Which of a unit's changes touch what judges it, and the trees that show whether that mattered."""

from abreast.runner.verify.protect.protection import Protection, warm_up

__all__ = ["Protection", "warm_up"]
