"""Labels name branches and folders, so they keep to what git and every file system accept."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

MAX_LABEL = 64
RULE = f"Use up to {MAX_LABEL} ASCII letters, digits, `-`, `_` and `.`, starting with a letter or digit"

_STOP_WORDS = (
    "a all also an and are as at be by can could for from i in into is it its lets like me my need of on "
    "or our please should so sure that the their there these this to us want we when which with would you"
)
_WORDS = 3
_MAX_FROM_PROMPT = 32


def is_valid(label: str) -> bool:
    return bool(re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_LABEL - 1}}}", label)) and not (
        ".." in label or label.lower().endswith((".", ".lock"))
    )


def slug(text: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text[:300]) if not unicodedata.combining(c))
    return "-".join(re.findall(r"[A-Za-z0-9_]+", letters)).strip("_-")


def for_items(label: str, items: Sequence[str]) -> list[str]:
    """`audit` and `../api` give `audit-api`. Items that end alike are named by their whole path."""
    ends = [slug(item.rstrip("/").rpartition("/")[2]) for item in items]
    uses = Counter(end.lower() for end in ends)
    names = [
        end if end and uses[end.lower()] == 1 else slug(item) for end, item in zip(ends, items, strict=True)
    ]
    return _distinct(f"{label}-{name or number}" for number, name in enumerate(names, 1))


def for_branches(names: Sequence[str]) -> list[str]:
    """`feature/login` gives `feature-login`, and a commit's id its start."""
    short = (
        re.sub(r"^refs/(heads/|remotes/|tags/)?|(?<=^[0-9a-f]{10})[0-9a-f]{30,}$", "", name) for name in names
    )
    return _distinct(slug(name) or f"branch-{number}" for number, name in enumerate(short, 1))


def for_prompts(
    prompts: Sequence[str], taken: Sequence[str] = (), issues: Sequence[int | None] = ()
) -> list[str]:
    """`Fix the login timeout` gives `fix-login-timeout`. Prompts that start alike add where they differ.

    The number of its issue goes before a label.
    """
    worded = [_words(prompt) for prompt in prompts]
    alike = defaultdict(list)
    for words in worded:
        alike[_joined(words[:_WORDS])].append(words)
    shared = {start: _words_in_common(group) for start, group in alike.items() if len(group) > 1}
    labels = []
    for number, words in enumerate(worded, 1):
        start = _joined(words[:_WORDS])
        at = shared.get(start, len(words))
        label = "-".join([start, *words[at : at + 1]]).strip("_-")
        issue = issues[number - 1] if issues else None
        labels.append(f"{issue}-{label}" if issue else label or f"unit-{number}")
    return _distinct([*taken, *labels])[len(taken) :]


def _words(prompt: str) -> list[str]:
    """Those that tell what the task is. A path or an address counts as its last name, without extension."""
    names = [token.rstrip("/").rpartition("/")[2] for token in prompt[:1000].split()]
    text = re.sub(r"['\u2019]|(?<=\w)\.[a-z]{1,4}\b", "", " ".join(names))
    stop_words = {"", *_STOP_WORDS.split()}
    return [word for word in slug(text).lower().split("-") if word not in stop_words]


def _words_in_common(prompts: list[list[str]]) -> int:
    columns = zip(*prompts, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))


def _joined(words: list[str]) -> str:
    """As many whole words as fit."""
    while len(words) > 1 and len("-".join(words)) > _MAX_FROM_PROMPT:
        words = words[:-1]
    return "-".join(words)[:_MAX_FROM_PROMPT]


def _distinct(labels: Iterable[str]) -> list[str]:
    taken: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for wanted in labels:
        label = wanted[:MAX_LABEL].rstrip(".-")
        stem = label[: MAX_LABEL - 6]
        while label.lower() in taken:
            uses[stem.lower()] += 1
            label = f"{stem}-{uses[stem.lower()] + 1}"
        taken[label.lower()] = label
    return list(taken.values())
