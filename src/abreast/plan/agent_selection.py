"""Checks that the agents which a plan names exist and can run."""

import os
import re
from collections import Counter
from pathlib import Path

from abreast import agents
from abreast.agents.protocol import AgentSettings
from abreast.git.command import ask, git
from abreast.plan.model import Plan, Unit
from abreast.plan.problems import Diagnostics, Problem, nearest, quoted
from abreast.plan.shapes import Fields
from abreast.plan.units import Draft


def declared_agents(plan: Fields, diagnostics: Diagnostics) -> dict[str, AgentSettings]:
    declared = {}
    for name, fields in plan.get("agents", {}).items():
        command, args, tiers = fields.get("command"), fields.get("args", ()), fields.get("tiers", Fields())
        declared[name] = AgentSettings(name, command, args, tiers.values)
        if not fields.has("command") and name not in agents.BUILT_IN:
            near = nearest(name, agents.BUILT_IN)
            way_out = f"Did you mean `{near}`?" if near else "Give it a `command`."
            diagnostics.problem(
                fields.line, f"The agent {quoted(name)} is not built in, and has no command.", way_out
            )
        if command and args:
            message = f"The agent {quoted(name)} has both `command` and `args`."
            diagnostics.problem(fields.line_of("args"), message, "Put the arguments in the command.")
    return declared


def judges_by_default(drafts: list[Draft], declared: dict[str, AgentSettings]) -> bool:
    """Whether two read-only units of built-in agents look at one repository."""
    custom = {name for name, settings in declared.items() if settings.command}
    units = [draft.unit for draft in drafts]
    readers = Counter(
        unit.repo for unit in units if unit.prompt and not unit.writes and unit.agent not in custom
    )
    return any(number > 1 for number in readers.values())


def check_agents(plan: Plan, fields: Fields, drafts: list[Draft], diagnostics: Diagnostics) -> None:
    """A misspelled name is always a problem; a missing program only if something would run it."""
    named = {plan.agent: fields.line_of("agent")}
    used = {plan.agent} if plan.judge else set()
    reviewers = set()
    for draft in drafts:
        owner = draft.entry if draft.entry.has("agent") else fields
        if draft.unit.prompt and "agent" not in owner.invalid:
            line = draft.entry.line_of("best_of") if draft.unit.best_of else owner.line_of("agent")
            for name in draft.unit.best_of or [draft.unit.agent]:
                named.setdefault(name, line)
                used.add(name)
        if reviewer := draft.unit.review:
            named.setdefault(
                reviewer.agent, (draft.entry if draft.entry.has("review") else fields).line_of("review")
            )
            reviewers.add(reviewer.agent)
    declared = fields.get("agents", {})
    custom = [name for name, settings in plan.agents.items() if settings.command]
    known = [*dict.fromkeys([*agents.BUILT_IN, *declared, *custom])]
    is_unrestricted = plan.overlap == "merge" and all(draft.unit.writes == ("**",) for draft in drafts)
    for name, line in named.items():
        if name not in known:
            if "agents" not in fields.invalid:
                _unknown(name, known, line, diagnostics)
        elif name in used | reviewers and (plan.agents[name].command or name in agents.BUILT_IN):
            line = declared[name].line_of("command") if name in declared else line
            # Workers are asked for theirs before the run starts.
            for text in () if plan.workers else agents.problems(plan.agents[name]):
                problem = Problem.from_sentences(diagnostics.file, line, text)
                diagnostics.problem(line, problem.message, problem.way_out)
            _check_program_in_base(plan, name, line, diagnostics)
            # Lacking a hook only matters for a scope or a lock, and a reviewer has neither.
            if (name in used and not is_unrestricted) or agents.has_hooks(plan.agents[name]):
                for limitation in agents.limitations(plan.agents[name]):
                    diagnostics.note(limitation)
    for draft in drafts:
        if draft.unit.prompt and draft.unit.agent in plan.agents:
            for refusal in agents.write_refusals(plan.agents[draft.unit.agent], draft.unit.writes):
                diagnostics.note(refusal, draft.entry.line_of("writes"))


def _check_program_in_base(plan: Plan, name: str, line: int | None, diagnostics: Diagnostics) -> None:
    """A command such as `./my-agent` starts in a worktree, which has only what is committed."""
    program = re.match(r"\s*(\./[\w./+-]+)(\s|$)", plan.agents[name].command or "")
    if not program:
        return
    repos = {unit.repo for unit in plan.units if unit.agent == name and unit.prompt and _starts_bare(unit)}
    path = os.path.normpath(program[1])
    for base in plan.bases:
        root = Path(base.repo)
        gets_copies = plan.settings(base.repo).copy or (root / ".worktreeinclude").exists()
        if base.repo not in repos or not base.commit or gets_copies:
            continue
        # A link or a submodule on the way may lead anywhere.
        top = git(root, "ls-tree", base.commit, "--", path.split("/")[0]) if path[0] != "." else "unknown"
        if (not top or top.startswith("040000")) and ask(
            root, "cat-file", "-e", f"{base.commit}:{path}"
        ) is None:
            message = f"The agent {quoted(name)} runs {quoted(program[1])}, which is not committed in {root}."
            diagnostics.problem(line, message, "Commit it, list it under `copy`, or give its absolute path.")


def _starts_bare(unit: Unit) -> bool:
    return not (unit.setup or unit.needs or unit.in_place)


def _unknown(name: str, known: list[str], line: int | None, diagnostics: Diagnostics) -> None:
    near = nearest(name, known)
    way_out = (
        f"Did you mean {quoted(near)}?" if near else f"Choose {', '.join(known)}, or add it under `agents`."
    )
    diagnostics.problem(line, f"There is no agent named {quoted(name)}.", way_out)
