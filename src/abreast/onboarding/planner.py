"""Has a read-only agent draft a plan, checks the draft, and sends it back once if it is refused."""

import itertools
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import yaml
from msgspec.structs import replace

from abreast import agents, templates
from abreast.agents.protocol import AgentSettings, Task
from abreast.errors import AbreastError, InvalidInput
from abreast.git import worktrees
from abreast.git.command import ask, clean_environment, own_folder, top_level
from abreast.globs.overlap import TooComplex
from abreast.onboarding.proposal import Proposal, propose, repository_around
from abreast.onboarding.starter import settings_yaml
from abreast.placeholders import refuse_placeholder
from abreast.plan import settings_file
from abreast.plan.agent_selection import declared_agents
from abreast.plan.files import decode
from abreast.plan.load import PlanRefused, plan_from_text
from abreast.plan.model import SETTINGS_FILE, Limits, Plan
from abreast.plan.parse import Node
from abreast.plan.problems import Diagnostics
from abreast.plan.shapes import Fields
from abreast.plan.waves import waves
from abreast.text import count, one_line, plain

STDOUT = Path("-")


class PlannerFailed(AbreastError):
    code = "planner_failed"


def choose_planner(name: str | None, command: str | None) -> AgentSettings:
    root = top_level(Path.cwd())
    defaults = settings_file.of_checkout(root) if root else Fields()
    default = "mine" if command else defaults.get("agent") or next(iter(agents.installed()), "claude")
    declared = None if command else declared_agents(defaults, Diagnostics()).get(name or default)
    settings = declared or AgentSettings(name or default, command)
    if problems := agents.problems(settings):
        raise InvalidInput(" ".join(problems))
    return settings


def draft_plan(
    request: str, planner: AgentSettings, model: str | None, file: Path | None, say: Callable[[str], None]
) -> tuple[Plan, Path]:
    """The latest draft is saved even if it is refused, since it may be one edit from right."""
    refuse_placeholder(request, "what you want")
    if not request.strip():
        raise InvalidInput('The request is empty. Say what you want done: abreast plan "add CSV export".')
    root = repository_around(Path.cwd())
    commit = ask(root, "rev-parse", "--verify", "HEAD")
    if commit is None:
        raise InvalidInput(f"{root} has no commits yet. Commit first: the planner reads a copy of HEAD.")
    file = file or _free_name(Path("plan.yaml"))
    _check_is_new(file)
    defaults = settings_file.of_checkout(root)
    given = _as_agents_may_see(defaults, root / SETTINGS_FILE) if defaults.nodes else ""
    draft, refusal = "", ""
    try:
        with worktrees.scratch(root, "plan", commit) as folder:
            settings = _settings_for_draft(defaults, folder, planner)
            while True:
                say(f"{planner.name} is {'correcting its draft' if refusal else 'drafting a plan'}…")
                prompt = templates.render(
                    "planner.md",
                    request=request,
                    root=root,
                    settings=settings,
                    standing=given,
                    draft=draft,
                    refusal=refusal,
                )
                draft = _ask_for_draft(planner, _task(prompt, root, folder, model), say)
                try:
                    plan = plan_from_text(draft.encode(), str(file), file.absolute().parent)
                    break
                except PlanRefused as refused:
                    if refusal:
                        raise
                    refusal = refused.message
                    say(f"The draft has {count(len(refused.problems), 'problem')}.")
    finally:
        if draft:
            file = _save(draft, file, say)
    return plan, file


def independence(plan: Plan) -> str:
    """From the scopes and needs, not from what the planner says of them."""
    unbounded = replace(plan, limits=Limits(writers=len(plan.units)))
    levels = waves(replace(unbounded, overlap="refuse"))
    with suppress(TooComplex):
        levels = waves(replace(unbounded, overlap="serialize"))
    widest, total = max(map(len, levels)), len(plan.main_units)
    if total == 1:
        return "No independent units: this is one piece of work, to be done in sequence."
    if widest == 1:
        return f"No independent units: these {total} should run in sequence."
    return f"{widest} independent units identified" + ("." if widest == total else f", of {total} in all.")


def _as_agents_may_see(defaults: Fields, file: Path) -> str:
    """With a hidden gate it is written anew, since a comment may give that away too."""
    if not any(gate.get("hidden") for gate in defaults.get("gates", ())):
        return "\n".join(decode(file.read_bytes()).splitlines()).strip()
    shown = {key: _as_typed(node) for key, node in defaults.nodes.items()}
    shown["gates"] = [gate.values for gate in defaults.get("gates") if not gate.get("hidden")]
    return yaml.safe_dump(shown, allow_unicode=True, sort_keys=False, width=1000).strip()


def _as_typed(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: _as_typed(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return list(map(_as_typed, node.value))
    return None if node.blank else node.value


def _settings_for_draft(defaults: Fields, folder: Path, planner: AgentSettings) -> str:
    """Nothing that abreast.yaml says is repeated."""
    proposal = Proposal() if defaults.nodes else propose(folder)
    if declared_agents(defaults, Diagnostics()).get(planner.name) == planner:
        planner = AgentSettings(planner.name)
    is_default = planner == AgentSettings(defaults.get("agent", ""))
    return settings_yaml(proposal, None if is_default else planner)


def _task(prompt: str, root: Path, folder: Path, model: str | None) -> Task:
    logs = own_folder(root) / "plans"
    logs.mkdir(parents=True, exist_ok=True)
    env = {name: value for name, value in clean_environment().items() if name != "ABREAST_CLONE"}
    return Task(
        prompt=prompt,
        folder=folder,
        scratch=Path(tempfile.mkdtemp(prefix="draft-", dir=logs)),
        env=env | {"ABREAST_ROLE": "plan", "ABREAST_UNIT": "plan", "PWD": str(folder)},
        timeout=Limits().timeout,
        read_only=True,
        tier="critic",
        model=model,
    )


def _ask_for_draft(planner: AgentSettings, task: Task, say: Callable[[str], None]) -> str:
    outcome = agents.run(planner, task)
    result = outcome.result
    if result is None:
        raise PlannerFailed(f"The planner failed: {outcome.detail}")
    if result.status == "blocked":
        claim = one_line(result.blocker.claim if result.blocker else result.summary, 1000)
        raise PlannerFailed(f"The planner is blocked: {claim}\nAsk again, with the answer in the request.")
    if not (result.answer or "").strip():
        raise PlannerFailed(
            f"The planner gave no plan, and said: {one_line(result.summary)} (log: {task.log})"
        )
    cost = outcome.usage.cost_usd
    say(f"{planner.name}: {one_line(result.summary, 400)}" + (f" (${cost:.2f})" if cost else ""))
    answer = plain(result.answer or "")
    # A fence inside a prompt is indented, so only one at the margin can be around the plan.
    fenced = re.split(r"^```+ ?\w*[ \t]*$", answer, flags=re.MULTILINE)
    return (max(fenced[1::2], key=len) if len(fenced) > 1 else answer).strip("\n") + "\n"


def _free_name(wanted: Path) -> Path:
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([wanted], numbered) if not os.path.lexists(path))


def _check_is_new(file: Path) -> None:
    if file != STDOUT and os.path.lexists(file):
        raise InvalidInput(f"{file} exists already. Name a new file with --output, or remove that one.")
    if file != STDOUT and not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise InvalidInput(f"{file.parent} is not a folder that you can write to. Name another --output.")


def _save(draft: str, file: Path, say: Callable[[str], None]) -> Path:
    if file == STDOUT:
        sys.stdout.write(draft)
        return file
    # The name was free before the agent started, which may have been minutes ago.
    file = _free_name(file)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(draft)
    except OSError as error:
        raise PlannerFailed(f"Cannot write {file}: {error.strerror}. Here is the draft:\n\n{draft}") from None
    say(f"The draft is saved as {file}.")
    return file
