"""Runs child processes. A job that ends, or whose starter dies, leaves no process behind."""

from abreast.process.job import Exit, Job, end_strays, recorded_exit, run, shell
from abreast.process.output import last_line, tail

__all__ = ["Exit", "Job", "end_strays", "last_line", "recorded_exit", "run", "shell", "tail"]
