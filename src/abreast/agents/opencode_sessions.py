"""Where opencode keeps a unit's conversation.

Processes that share a new database fail to lock it, so each attempt has its own. A session is then named
`ID:DATABASE`, and an attempt that continues it starts from a copy. A bare id is in the user's own database.
"""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from abreast.agents.adapter import SessionLost
from abreast.agents.protocol import Task


def name(task: Task, session_id: str) -> str:
    return f"{session_id}:{_own(task).absolute()}" if _own(task).exists() else session_id


def database_of(session: str, env: Mapping[str, str]) -> Path:
    return Path(session.partition(":")[2] or _users(env))


def prepare_database(task: Task) -> Path:
    if not task.session:
        return _users(task.env) if _holds_login(_users(task.env)) else _own(task)
    session_id, _, earlier = task.session.partition(":")
    if os.path.islink(earlier):
        raise SessionLost("its database was replaced by a link")
    try:
        with _reading(database_of(task.session, task.env)) as database:
            row = database.execute("SELECT directory FROM session WHERE id = ?", [session_id]).fetchone()
            if not row:
                raise SessionLost("its database does not hold it")
            # opencode would run commands in the old folder.
            if os.path.realpath(str(row[0])) != os.path.realpath(task.folder):
                raise SessionLost("it began in another folder")
            if earlier and Path(earlier) != _own(task).absolute():
                with closing(sqlite3.connect(_own(task))) as copy:
                    database.backup(copy)
    except sqlite3.Error as error:
        raise SessionLost(str(error)) from None
    return _own(task) if earlier else _users(task.env)


def _own(task: Task) -> Path:
    return task.scratch / "opencode.db"


def _users(env: Mapping[str, str]) -> Path:
    data = env.get("XDG_DATA_HOME") or Path(env.get("HOME") or Path.home(), ".local/share")
    return Path(data, "opencode", env.get("OPENCODE_DB") or "opencode.db").absolute()


def _holds_login(file: Path) -> bool:
    """`opencode console login` puts an account in the database."""
    with suppress(sqlite3.Error), _reading(file) as database:
        return bool(database.execute("SELECT 1 FROM account").fetchone())
    return False


def _reading(file: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True))
