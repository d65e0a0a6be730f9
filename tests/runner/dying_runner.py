"""The `abreast` command, but it kills itself with SIGKILL at one step boundary.

A boundary is the moment before or after a commit to the store, or after a git command that changes a ref
or a worktree. Its name is the thread, the function and how often that has come up, so it is the same in
each run however the threads interleave. Usage: dying_runner.py LIST_FILE BOUNDARY ARGUMENTS...
"""

import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager

from abreast.cli import main
from abreast.store.sqlite import SqliteStore

_CHANGING = {"update-ref", "symbolic-ref", "worktree", "read-tree", "update-index", "checkout"}
_, list_file, fatal, *arguments = sys.argv
seen = Counter()


def boundary(kind):
    frame = sys._getframe()
    while frame and (
        "/runner/" not in (path := frame.f_code.co_filename)
        or path.endswith(("ledger.py", "outages.py", "dying_runner.py"))
        or frame.f_code.co_name == "record_changeset"
    ):
        frame = frame.f_back
    if frame:
        thread = os.path.basename(threading.current_thread().name).partition("_")[0]
        place = f"{thread} {frame.f_code.co_name} {kind}"
        seen[place] += 1
        with open(list_file, "a") as listed:
            print(place, seen[place], file=listed)
        if f"{place} {seen[place]}" == fatal:
            os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def write(store, real=SqliteStore.write):
    with real(store) as tx:
        yield tx
        boundary("before-commit")
    boundary("after-commit")


def communicate(process, *arguments, real=subprocess.Popen.communicate, **options):
    done, command = real(process, *arguments, **options), process.args
    if verbs := _CHANGING.intersection(command) - ({"worktree"} if "list" in command else set()):
        boundary(f"after-{min(verbs)}")
    return done


SqliteStore.write, subprocess.Popen.communicate, sys.argv[1:] = write, communicate, arguments
main()
