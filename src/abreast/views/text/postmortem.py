"""An agent's post-mortem, as text for a terminal."""

from abreast.bus.postmortem import Entry, Postmortem
from abreast.text import one_line, some
from abreast.views.text.board import columns, moment
from abreast.views.words import CAUSES_OF_DEATH

_TIMELINE_ENTRIES = 40


def postmortem_text(found: Postmortem, *, whole: bool) -> str:
    blocked = list(dict.fromkeys(f"{edit.path} ({edit.reason})" for edit in found.blocked_edits))
    cause = found.cause_of_death
    facts = [
        (
            "Cause of death",
            f"{cause} ({CAUSES_OF_DEATH[cause]})"
            if cause in CAUSES_OF_DEATH
            else cause or "none: it is alive",
        ),
        ("Actions", found.actions),
        ("Fragility", found.fragility),
        ("Blocked edits", some(blocked, 8) or "none"),
        ("Reaped locks", some(found.reaped_locks, 8) or "none"),
        ("Reaped claims", some(found.reaped_claims, 8) or "none"),
        ("Drift", ", ".join(f"{score:g}" for score in found.drift) or "no reports"),
        ("Missed acks", found.missed_acks),
    ]
    shown = found.timeline if whole else found.timeline[-_TIMELINE_ENTRIES:]
    lines = [f"{found.clone_id} (run {one_line(found.cast_id)}): {found.state}", columns(facts, "  "), ""]
    if earlier := len(found.timeline) - len(shown):
        lines.append(f"  ({earlier:,} earlier; see them with: abreast postmortem {found.clone_id})")
    return "\n".join([*lines, columns([_row(entry) for entry in shown], "  ")])


def _row(entry: Entry) -> tuple[str, str, str]:
    details = ", ".join(map(str, entry.details.values()))
    return moment(entry.ts), entry.type, details + (f" ({entry.times:,} times)" if entry.times > 1 else "")
