"""From the bytes of a YAML or JSON file to a tree."""

import json

from abreast.plan.from_json import read_json
from abreast.plan.problems import SAVE_AS_UTF8, Review
from abreast.plan.tree import Node

MAX_BYTES = 4_000_000


def parse(data: bytes, review: Review) -> Node:
    if len(data) > MAX_BYTES:
        message = f"The plan is larger than {MAX_BYTES // 1_000_000} MB."
        raise review.fatal(None, message, "Keep long texts in files, and name those in the prompts.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise review.fatal(line, "The file is not UTF-8 text.", SAVE_AS_UTF8) from None
    if _is_json(text):  # Not all of it is YAML: tabs, long keys and surrogate pairs are not.
        return read_json(text, review)
    from abreast.plan.from_yaml import read_yaml  # PyYAML is slow to load.

    return read_yaml(text, review)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
