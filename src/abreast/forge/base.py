"""What is the same on every forge."""

import re
from abc import ABC, abstractmethod
from functools import cached_property

from msgspec import Struct

from abreast.forge.api import Api
from abreast.forge.interface import ForgeError
from abreast.text import one_line

# Each forge takes 255 characters, and the mark of a draft needs some.
_MAX_TITLE = 240
MAX_DETAIL = 4_000
"""Characters of a failed check's description, and of its log."""


class Account(Struct):
    login: str = ""
    username: str = ""
    web_url: str = ""

    @property
    def name(self) -> str:
        return self.login or self.username


class Repository(Struct):
    id: int
    full_name: str = ""
    """As it is called now, which after a move is not what the remote's URL says."""


class BaseForge(ABC):
    def __init__(self, api: Api, upstream: str, push: str | ForgeError):
        """`push` is the path of the repository that gets the pushes, or the error for whatever needs one."""
        self._api = api
        self._upstream_path = upstream
        self._push_path = push
        self._writers: dict[str, bool] = {}

    @abstractmethod
    def _endpoint(self, path: str) -> str:
        """Of the repository with that path in its URL."""

    @abstractmethod
    def _ask_can_write(self, login: str) -> bool: ...

    def require_login(self) -> None:
        _ = self._me, self._upstream

    def can_write(self, login: str) -> bool:
        if not re.fullmatch(r"\w[\w.-]*", login, re.ASCII):
            return False
        if (key := login.lower()) not in self._writers:
            self._writers[key] = key == self._me.name.lower() or self._ask_can_write(login)
        return self._writers[key]

    @cached_property
    def _me(self) -> Account:
        # The token of a CI job belongs to no user.
        return self._api.get(Account, "user", absent=(403,)) or Account()

    @cached_property
    def _upstream(self) -> Repository:
        return self._repository(self._upstream_path)

    @cached_property
    def _push(self) -> Repository:
        if isinstance(self._push_path, ForgeError):
            raise self._push_path
        return self._upstream if self._push_path == self._upstream_path else self._repository(self._push_path)

    def _repository(self, path: str) -> Repository:
        if found := self._api.get(Repository, self._endpoint(path)):
            return found
        raise ForgeError(
            f"{self._api.host} has no repository {path}, or does not show it to this account."
            f" Check the remote's URL, or use another account: {self._api.login_command}"
        )

    def _no_issue(self, number: int) -> ForgeError:
        return ForgeError(
            f"{self._upstream_path} on {self._api.host} has no issue {number}. Check the number."
        )


def fit_title(title: str) -> str:
    return one_line(title, _MAX_TITLE)
