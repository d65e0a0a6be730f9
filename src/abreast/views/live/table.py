"""One frame of the live view: what needs a person, a row for each unit, and the merge queue."""

from collections import Counter
from collections.abc import Mapping

from rich.text import Text

from abreast.runner.report import blockers_of, idle_reason
from abreast.runner.state.records import IN_QUEUE, SETTLED, STUCK, WITH_AGENT, RunState, UnitRecord
from abreast.runner.state.schedule import Scheduler
from abreast.text import clip, one_line, some
from abreast.views import questions, words
from abreast.views.progress import files_touched, latest
from abreast.views.timeline import Timeline

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STYLES = {
    **words.COLOURS,
    **{str(phase): "cyan" for phase in WITH_AGENT},
    **{str(phase): "bright_blue" for phase in IN_QUEUE},
    "waiting": "dim",
    "skipped": "dim",
}
_URGENCY = (*WITH_AGENT, *STUCK, *reversed(IN_QUEUE))
"""Which units keep their rows when not all fit on the screen. Blockers are on top anyway."""
_BAR = 16
_PHASE = 9
_FIGURES = (6, 5, 9)
"""The widths of time, files and cost."""
_NARROW = 60
"""Below this many columns, only the time is kept of the figures."""


def draw(
    state: RunState, timeline: Timeline, news: Mapping[str, str], frame: int, width: int, height: int
) -> list[Text]:
    """At most `height` lines of at most `width` cells. `news` has each unit's last event."""
    top = [_headline(state, timeline), *_needs(state, max(2, height // 4))]
    queue = [*_merge_queue(state), *_next_step(state)]
    units = list(state.units.values())
    shown = _most_urgent(units, height - len(top) - len(queue) - 1)
    columns = _Columns(width, max(len(unit.label) for unit in units), bool(words.cost(state.usage)))
    lines = [*top, columns.row(" ", "UNIT", "PHASE", ("TIME", "FILES", "COST"), "LATEST", "dim")]
    for unit in units:
        if unit.label in shown:
            lines.append(_row(columns, state, unit, timeline.busy(unit.label), news, frame))
    if hidden := Counter(_group(unit) for unit in units if unit.label not in shown):
        tally = ", ".join(f"{number} {group}" for group, number in hidden.most_common())
        lines.append(Text(f"  … {hidden.total()} more: {tally}", "dim"))
    lines += queue
    for line in lines:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    return lines[: max(1, height)]


class _Columns:
    def __init__(self, width: int, longest_label: int, has_cost: bool) -> None:
        self._figures = _FIGURES[: 1 if width < _NARROW else 3 if has_cost else 2]
        self._label = max(len("UNIT"), min(longest_label, width // 4))

    def row(self, mark: str, label: str, phase: str, figures: tuple[str, ...], text: str, style: str) -> Text:
        cells = (figure.rjust(width) for figure, width in zip(figures, self._figures, strict=False))
        return Text.assemble(
            (f"{mark} ", style),
            clip(label, self._label).ljust(self._label),
            (f"  {phase:<{_PHASE}} ", style),
            (" ".join(cells), "dim"),
            f"  {text}",
            style="dim" if style == "dim" else "",
        )


def _row(
    columns: _Columns, state: RunState, unit: UnitRecord, busy: int, news: Mapping[str, str], frame: int
) -> Text:
    mark = "·" if unit.phase == "queued" or not state.live else _SPINNER[frame % len(_SPINNER)]
    figures = (
        words.duration(busy) if busy else "",
        f"{files:,}" if (files := files_touched(unit)) else "",
        words.cost(unit.usage),
    )
    return columns.row(
        words.MARKS.get(unit.phase, mark),
        unit.label,
        words.standing(unit) or words.activity(unit.phase, unit.kind),
        figures,
        latest(state, unit, news.get(unit.label, "")),
        _STYLES[unit.phase],
    )


def _most_urgent(units: list[UnitRecord], rows: int) -> set[str]:
    if len(units) > rows:
        urgent = [unit for phase in _URGENCY for unit in units if unit.phase == phase]
        units = urgent[: max(0, rows - 1)]
    return {unit.label for unit in units}


def _group(unit: UnitRecord) -> str:
    return "working" if unit.phase in WITH_AGENT else "merging" if unit.phase in IN_QUEUE else unit.phase


def _headline(state: RunState, timeline: Timeline) -> Text:
    phases = Counter(state.units[unit.label].phase for unit in state.plan.main_units)
    total = phases.total()
    # Rounded up, so that a single failure among many units still shows.
    stuck = -(-_BAR * sum(phases[phase] for phase in STUCK) // total)
    settled = max(stuck, _BAR * sum(phases[phase] for phase in SETTLED) // total)
    facts = [f"{phases['done']}/{total} done"]
    facts += [f"{phases[phase]} {phase}" for phase in STUCK if phases[phase]]
    facts += filter(None, [idle_reason(state), words.duration(timeline.elapsed), words.cost(state.usage)])
    return Text.assemble(
        ("━" * (settled - stuck), "green"),
        ("━" * stuck, "red"),
        ("─" * (_BAR - settled), "dim"),
        (f" {' · '.join(facts)}", "bold"),
        (f"  {state.run.id}  {one_line(state.plan.goal)}", "dim"),
    )


def _needs(state: RunState, room: int) -> list[Text]:
    """Blockers, then what the agents have broadcast, newest first."""
    causes = [
        (
            each.unit or each.reason,
            words.with_advice(questions.in_brief(each.question) or each.why, each.advice),
        )
        for each in blockers_of(state)
    ]
    blockers = [Text(f"✗ {name}: {one_line(cause, 400)}", "red") for name, cause in causes]
    alerts = [Text(f"▲ {one_line(alert, 400)}", "yellow") for alert in reversed(state.run.alerts.values())]
    if len(blockers) + len(alerts) <= room:
        return blockers + alerts
    # A blocked unit has its own row as well, so a broadcast comes before it.
    kept = alerts[: room - 1]
    kept = blockers[: room - 1 - len(kept)] + kept
    return [*kept, Text(f"  … {len(blockers) + len(alerts) - len(kept)} more: abreast status", "red")]


def _next_step(state: RunState) -> list[Text]:
    if not state.live or not (blockers := blockers_of(state)):
        return []
    first = blockers[0]
    is_open = first.unit and state.units[first.unit].is_taken_over
    steps = {"If you leave it unchanged" if is_open else "From another terminal": first.commands[0]}
    if idle_reason(state) and (labels := Scheduler(state.plan).not_started(state)):
        steps[f"To start {some(labels)} meanwhile"] = "abreast resume --keep-going"
    return [Text.assemble((f"{when}: ", "yellow"), one_line(command)) for when, command in steps.items()]


def _merge_queue(state: RunState) -> list[Text]:
    parts = [
        f"{verb} {some(labels)}"
        for phase, verb in (("verifying", "verifying"), ("queued", "next"))
        if (labels := [unit.label for unit in state.units.values() if unit.phase == phase])
    ]
    return [Text.assemble(("Merge queue: ", "bright_blue"), " · ".join(parts))] if parts else []
