"""Has a fresh agent try to refute a technical blocker, before a person is asked."""

import json

from msgspec.structs import replace

from abreast import templates
from abreast.agents.result import Result
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Stopped
from abreast.runner.state import events as ev
from abreast.runner.state.records import Failure
from abreast.text import clip


def probe(run: OwnedRun, label: str) -> None:
    spec = run.spec(label)
    assert spec.record.blocker
    claim = spec.record.blocker.claim
    on_base = replace(spec, tip=spec.record.changeset.base or run.plan.base(spec.unit.repo).commit)
    prompt = templates.render("probe.md", unit=spec.unit, claim=claim)
    outcome, log = run.executor.run_throwaway_agent(on_base, "probe", prompt, spec.record.share_left)
    if outcome.failure == "stopped":
        run.record(ev.Probed(label, outcome.usage))
        raise Stopped
    result = outcome.result
    if result and result.status == "done" and any(shown.command.strip() for shown in result.evidence):
        refutation = Failure("refuted", _refutation(claim, result), log)
        run.record(ev.Probed(label, outcome.usage, result.summary, refutation))
    else:
        said = result.summary if result else outcome.detail
        run.record(ev.Probed(label, outcome.usage, f"{said} (log: {log})"))


def _refutation(claim: str, result: Result) -> str:
    runs = "; ".join(f'`{shown.command}` ends "{shown.last_line}"' for shown in result.evidence)
    program = f" Its program: {json.dumps(result.answer, ensure_ascii=False)}" if result.answer else ""
    return clip(f"it claimed “{claim}”, and a probe refuted that: {result.summary}. {runs}.{program}", 20_000)
