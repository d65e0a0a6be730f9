"""The title and the body of a pull request."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from abreast.git import trees
from abreast.runner import publishing
from abreast.runner.report import report
from abreast.runner.state.hidden_gates import disclosed_state
from abreast.runner.state.records import PullRecord, RunState
from abreast.text import one_line
from abreast.views.text import markdown, markdown_escaping

_BEGIN, _END = "<!-- abreast: this part is rewritten by each `abreast pr` -->", "<!-- /abreast -->"


def labels_in(state: RunState, repo: str, pull: PullRecord) -> list[str]:
    return [label for label in state.repos[repo].merged if {*state.units[label].commits} & {*pull.commits}]


def title(state: RunState, repo: str, pull: PullRecord) -> str:
    """A squash makes it a commit's subject, so with a template it is one of those."""
    path, others = Path(repo), len(labels_in(state, repo, pull)) - 1
    if others and state.plan.goal and not pull.template:
        return one_line(state.plan.goal, 120)
    first = trees.commits_between(path, pull.start, pull.head, "--first-parent")[-1]
    subject = one_line(publishing.message_of(path, first).subject, 120)
    return f"{subject} (and {others} more)" if others else subject


def body(state: RunState, repo: str, pull: PullRecord, below: PullRecord | None, old: str = "") -> str:
    """What people have written around abreast's part of the `old` one stays."""
    labels = labels_in(state, repo, pull)
    issues = [issue for label in labels if (issue := state.plan.unit(label).issue)]
    lines = [f"Closes #{issue.number}" for issue in issues]
    if below and below.number:
        lines.append(f"This is stacked on #{below.number}. Merge that one first.")
    ours = "\n\n".join([_BEGIN, *lines, _report(state, repo, pull).strip(), _END])
    before, found, rest = old.partition(_BEGIN)
    if found and _END in rest:
        return before + ours + rest.partition(_END)[2]
    return f"{old}\n\n{ours}".lstrip()


def _report(state: RunState, repo: str, pull: PullRecord) -> str:
    """Of this repository's units alone, or the one unit's: other repositories may be private."""
    state = disclosed_state(state)
    units = tuple(u for u in state.plan.units if u.repo == repo and pull.unit in (None, u.task_label))
    records = {unit.label: state.units[unit.label] for unit in units}
    is_all = len(units) == len(state.units)
    run = state.run if is_all else replace(state.run, warnings=(), alerts={}, judgement=None)
    units = tuple(replace(unit, needs=tuple(n for n in unit.needs if n in records)) for unit in units)
    # The plan's notes are about this machine.
    plan = replace(state.plan, units=units, bases=(state.plan.base(repo),), notes=())
    result = state.repos[repo]
    merged = tuple(label for label in result.merged if label in records)
    result = replace(
        result, branch=pull.branch, tip=pull.head, merged=merged, checked=True, landed=None, pulls={}
    )
    part = dataclasses.replace(state, plan=plan, run=run, repos={repo: result}, units=records)
    text = markdown.render(part, report(part))
    private = {
        state.run.folder: "RUN",
        repo: Path(repo).name,
        str(Path(repo).parent): "..",
        str(Path.home()): "~",
    }
    for path, short in private.items():
        if len(Path(path).parts) > 2:
            text = text.replace(path, short).replace(
                markdown_escaping.text(path), markdown_escaping.text(short)
            )
    return text
