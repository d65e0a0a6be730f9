"""The process that runs Pygments: a line of JSON in, a line of JSON out.

On some text, a lexer never ends. Only a signal interrupts a regular expression, and only in a main thread,
which the server's pages do not run in.
"""

import json
import signal
import sys
from contextlib import suppress
from functools import cache

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Literal, Name, Operator, String

# The first that fits a token.
_COLOURS = {
    "keyword": (Comment.Preproc, Operator.Word, Keyword.Namespace, Keyword.Declaration, Keyword.Reserved),
    "comment": (Comment,),
    "string": (String,),
    "constant": (Literal, Keyword.Constant, Keyword.Type, Name.Builtin, Name.Constant, Name.Attribute),
    "name": (Name.Function, Name.Class, Name.Decorator, Name.Exception, Generic.Heading, Generic.Subheading),
    "element": (Name.Tag,),
}


class _TimeIsUp(BaseException):
    """No lexer catches this."""


def _give_up(*_: object) -> None:
    raise _TimeIsUp


@cache
def _lexer(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind() if kind else None


@cache
def _colour(token: tuple[str, ...]) -> str:
    ancestors = {token[:depth] for depth in range(len(token) + 1)}
    fitting = (colour for colour, kinds in _COLOURS.items() if ancestors.intersection(kinds))
    return next(fitting, "keyword" if Keyword in ancestors else "")


def _tokens(name: str, texts: list[str], seconds: float) -> list[list[tuple[int, str]]]:
    """For each text, the length and colour of its tokens, as far as there was time."""
    found: list[list[tuple[int, str]]] = [[] for _ in texts]
    if lexer := _lexer(name):
        with suppress(_TimeIsUp, Exception):
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            try:
                for text, tokens in zip(texts, found, strict=True):
                    for _, token, value in lexer.get_tokens_unprocessed(text):
                        tokens.append((len(value), _colour(token)))
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return found


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, _give_up)
    for request in sys.stdin:
        print(json.dumps(_tokens(*json.loads(request))), flush=True)
