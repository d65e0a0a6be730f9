"""Requests to a forge's API, through the `api` command of its program."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from abreast.forge import program
from abreast.forge.interface import ForgeError
from abreast.text import one_line

T = TypeVar("T")
Fields = Mapping[str, object]

MAX_PAGES = 200
_HEAD = re.compile(r"^HTTP/[\d.]+ (\d{3}).*\n(?:[^\r\n]+\r?\n)*\r?\n", re.MULTILINE)


class Response(NamedTuple):
    status: int
    text: str


class Api(ABC):
    """One server, as one of the programs is logged in to it."""

    name: ClassVar[str]
    """The program."""
    page_size: ClassVar[str] = "per_page=100"

    def __init__(self, host: str):
        self.host = host
        self.login_command = program.login_command(self.name, host)

    @abstractmethod
    def _run(self, method: str, path: str, fields: Fields | None) -> program.Output:
        """Gives the status line, the headers and the body as stdout."""

    def send(
        self, method: str, path: str, fields: Fields | None = None, *, allow: Collection[int] = ()
    ) -> Response:
        """Fails unless the status is a success, or is in `allow`."""
        output = self._run(method, path, fields)
        if not (head := _HEAD.search(output.stdout)):
            raise self._no_answer(output)
        response = Response(int(head[1]), output.stdout[head.end() :])
        if response.status < 300 or (response.status in allow and not _is_rate_limit(response)):
            return response
        raise self._refusal(f"{method} {path.partition('?')[0]}", response)

    def call(self, shape: type[T], method: str, path: str, fields: Fields | None = None) -> T:
        return self.decode(shape, self.send(method, path, fields).text)

    def get(self, shape: type[T], path: str, *, absent: Collection[int] = (404,)) -> T | None:
        response = self.send("GET", path, allow=absent)
        return None if response.status in absent else self.decode(shape, response.text)

    def pages(self, path: str, entries: Callable[[Any], Any] = lambda page: page) -> Iterator[Any]:
        """The entries of every page. Only an empty page is the end, since a server may cap their size."""
        for number in range(1, MAX_PAGES + 1):
            query = f"{'&' if '?' in path else '?'}{self.page_size}&page={number}"
            if not (page := entries(self.call(object, "GET", path + query))):
                return
            yield from self.convert(list[Any], page)
        raise self.too_many_pages()

    def each(self, shape: type[T], path: str) -> Iterator[T]:
        # Gitea lists a null for a pull request that it cannot load.
        return (self.convert(shape, entry) for entry in self.pages(path) if entry is not None)

    def decode(self, shape: type[T], text: str) -> T:
        try:
            return msgspec.json.decode(text, type=shape)
        except msgspec.DecodeError as error:
            raise self._unexpected(error) from None

    def convert(self, shape: type[T], value: object) -> T:
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            raise self._unexpected(error) from None

    def too_many_pages(self) -> ForgeError:
        return ForgeError(
            f"{self.host} has more than {MAX_PAGES} pages of this, which abreast does not read."
            " Use its web pages."
        )

    def _unexpected(self, error: Exception) -> ForgeError:
        return ForgeError(
            f"{self.host} gave an answer that abreast does not understand: {one_line(str(error))}."
            f" Check that `{self.name}` is the right program for it. To choose another:"
            " git config abreast.forge gh|tea|glab"
        )

    def _lacks_login(self, output: program.Output) -> bool:
        """Whether that is why the program sent nothing."""
        return False

    def _no_answer(self, output: program.Output) -> ForgeError:
        if self._lacks_login(output):
            return ForgeError(f"`{self.name}` is not logged in to {self.host}. Log in: {self.login_command}")
        said = one_line(re.sub(r"(?<=://)[^/\s]*@", "", output.stderr or output.stdout), 400)
        return ForgeError(
            f"`{self.name}` got no answer from {self.host}: {said or f'exit code {output.code}'}\n"
            f"Check the network, and try again. To log in: {self.login_command}"
        )

    def _refusal(self, request: str, response: Response) -> ForgeError:
        said = f"{response.status} {_explanation(response.text)}".strip()
        if response.status == 401:
            return ForgeError(
                f"`{self.name}` is not logged in to {self.host}, or its login has expired ({said})."
                f" Log in: {self.login_command}"
            )
        if _is_rate_limit(response) or response.status >= 500:
            way_out = "Try again later."
        elif response.status in (403, 404):
            way_out = f"Check what the account and its token may do. To use another: {self.login_command}"
        else:
            way_out = "Fix that, and try again."
        return ForgeError(f"{self.host} refused {request}: {said}\n{way_out}")


class JsonApi(Api):
    """`gh` and `glab`, whose `api` commands are alike."""

    host_variable: ClassVar[str]

    def __init__(self, host: str, setting: str | None = None):
        super().__init__(host)
        # Unlike --hostname, the variable may have a port.
        self._env = {self.host_variable: setting or host}

    def _run(self, method: str, path: str, fields: Fields | None, *options: str) -> program.Output:
        arguments, files = ["api", "--include", "--method", method, *options], {}
        if fields is not None:
            arguments += ["--header", "Content-Type: application/json", "--input", "request.json"]
            files = {"request.json": json.dumps(fields, ensure_ascii=False)}
        return program.run(self.name, [*arguments, path], env=self._env, files=files)


def _is_rate_limit(response: Response) -> bool:
    return response.status == 429 or (response.status == 403 and "rate limit" in response.text.lower())


def _explanation(text: str) -> str:
    try:
        body = msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError:
        return ""

    def words(value: object) -> str:
        if isinstance(value, list):
            return "; ".join(map(words, value))
        if isinstance(value, dict):
            return str(value.get("message") or ", ".join(f"{key}: {words(value[key])}" for key in value))
        return str(value)

    keys = ("message", "errors", "error", "error_description")
    return one_line(": ".join(words(body[key]) for key in keys if body.get(key)), 400)
