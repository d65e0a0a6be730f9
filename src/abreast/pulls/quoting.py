"""Text from a forge, in a form that reads the same to the user and to an agent."""

import re
import unicodedata

# Python calls these printable, but they show nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str) -> str:
    """With each character that shows nothing, or that a terminal acts on, spelled out as in `<U+200B>`."""

    def shown(character: str) -> str:
        if unicodedata.category(character) == "Zs":
            return " "
        is_seen = character in "\n\t" or (character.isprintable() and not _BLANK.match(character))
        return character if is_seen else f"<U+{ord(character):04X}>"

    # One selector after a symbol only colours an emoji.
    text = re.sub("(?<=[\u2190-\u2bff\U0001f000-\U0001faff])\ufe0f", "", text.replace("\r\n", "\n"))
    lines = "".join(map(shown, text)).split("\n")
    # Many blank lines could scroll the text above them out of sight.
    return re.sub(r"\n{4,}", "\n\n\n", "\n".join(line.rstrip() for line in lines)).strip("\n")


def quotation(text: str) -> str:
    """Each line is marked, so that nothing in the text can end the quotation, even where it is cut short."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip("\n").splitlines())
