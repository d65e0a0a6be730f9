"""Find the tool for an intent, with no model: by the weighted phrases in cues.toml."""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

from abreast.primitives.catalog import TOOLS

_WEIGHTS = {"names": 6, "strong": 3, "fair": 2, "words": 1}
_MIN_SCORE = 3
_MIN_SHARE_OF_BEST = 0.6
"""A tool with less than this share of the best score is only a near miss, and is not offered."""

Cues = list[tuple[re.Pattern[str], int]]


def search(intent: str) -> list[str]:
    """Slugs, best first. Empty unless one really fits."""
    text = _normalize(intent)
    if _score("never", text):
        return []
    if named := [slug for slug in TOOLS if _normalize(slug) in text]:
        return named
    context_score = min(_score("among-workers", text), 1) - _score("elsewhere", text)
    scores = {slug: score + context_score for slug in TOOLS if (score := _score(slug, text))}
    cutoff = max(_MIN_SCORE, _MIN_SHARE_OF_BEST * max(scores.values(), default=0))
    return sorted((slug for slug in scores if scores[slug] >= cutoff), key=lambda slug: -scores[slug])


def _normalize(text: str) -> str:
    """Lower-case words with one space between them. "Don't" becomes "dont", and "10/s" "10 per s"."""
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).lower())
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(\d ?[a-z]*) ?/", r"\1 per ", text)))


def _score(topic: str, text: str) -> int:
    return sum(weight for pattern, weight in _cues()[topic] if pattern.search(text))


@cache
def _cues() -> dict[str, Cues]:
    topics = tomllib.loads(files("abreast.primitives").joinpath("cues.toml").read_text(encoding="utf-8"))
    classes = topics.pop("classes")

    def compiled(cue: str) -> re.Pattern[str]:
        cue = re.sub(r"<(\w+)>", lambda name: f"({'|'.join(classes[name[1]].split())})", cue)
        cue = cue.replace(" ... ", r" (\w+ ){0,6}").replace(" .. ", r" (\w+ ){0,2}").replace("*", r"\w*")
        return re.compile(rf"\b({cue})\b")

    for grades in topics.values():
        grades["words"] = grades.get("words", "").split()
    return {
        topic: [(compiled(cue), _WEIGHTS[grade]) for grade, cues in grades.items() for cue in cues]
        for topic, grades in topics.items()
    }
