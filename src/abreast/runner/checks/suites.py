"""Which commands a tree must pass. That depends on whose work it holds."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.git import trees
from abreast.plan.model import Gate, Plan, Unit
from abreast.runner.execution.commands import Command
from abreast.runner.state.records import RunState


class Suite(NamedTuple):
    before: tuple[Command, ...]
    """Setup, then build."""
    gates: tuple[Command, ...]
    timeout: float
    proofs: frozenset[str] = frozenset()
    """The commands among `gates` that come from `proves`."""

    def leading_to(self, gate: Command) -> list[Command]:
        """The gates whose output this one may need."""
        earlier = takewhile(lambda step: step._replace(flaky=gate.flaky) != gate, self.gates)
        return [
            step
            for step in earlier
            if step.item in (None, gate.item) and step.command not in self.proofs
            if gate.hidden or not step.hidden
        ]

    def allowing_flaky(self, gates: Iterable[Command]) -> "Suite":
        """With these gates, each of which may pass at its second run."""
        return self._replace(gates=tuple(gate._replace(flaky=True) for gate in gates))


def suite_for(plan: Plan, units: Sequence[Unit]) -> Suite:
    def preparation(commands: Iterable[tuple[Unit, str]], shared: Sequence[str]) -> dict[Command, None]:
        # The plan's own commands run once, unless they ask for the item.
        return dict.fromkeys(
            Command(command, None if command in shared and "ABREAST_ITEM" not in command else unit.item)
            for unit, command in commands
        )

    repo = units[0].repo
    shared = plan.settings(repo)
    setup = preparation(((unit, command) for unit in units for command in unit.setup), shared.setup)
    build = preparation(((unit, command) for unit in units for command in unit.build), shared.build)
    gates = dict.fromkeys([*shared_gates(plan, repo), *(gate for unit in units for gate in own_gates(unit))])
    only_proofs = {command for unit in units for command in unit.proves}.difference(
        gate.run for gate in (*shared.gates, *(gate for unit in units for gate in unit.gates))
    )
    return Suite(
        (*setup, *build), _hidden_last(gates), max(unit.timeout for unit in units), frozenset(only_proofs)
    )


def shared_gates(plan: Plan, repo: str) -> tuple[Command, ...]:
    return _hidden_last(_command(gate, None) for gate in plan.settings(repo).gates)


def own_gates(unit: Unit) -> list[Command]:
    return [*(_command(gate, unit.item) for gate in unit.gates), *proofs(unit)]


def proofs(unit: Unit) -> list[Command]:
    return [Command(command, unit.item) for command in unit.proves]


def _command(gate: Gate, item: str | None) -> Command:
    return Command(gate.run, item, gate.junit, gate.flaky, gate.hidden)


def _hidden_last(gates: Iterable[Command]) -> tuple[Command, ...]:
    """So that no other gate follows one in its tree, and a fixer first gets a failure that it may see."""
    return tuple(sorted(gates, key=lambda gate: bool(gate.hidden)))


def merged_units(state: RunState, repo: str, commit: str | None = None) -> list[Unit]:
    """Those whose work is in the run's result, or in an earlier commit of it."""
    record = state.repos[repo]
    merged = set(record.merged)
    if commit not in (None, record.tip):
        later = set(trees.commits_between(Path(repo), commit or "", record.tip))
        merged = {label for label in merged if not later.issuperset(state.units[label].commits[:1])}
    return [unit for unit in state.plan.units if unit.label in merged]


def suites_at(state: RunState, repo: str, commit: str) -> list[Suite]:
    """The ways to verify a commit that the run's branch has been at, the likeliest first."""
    plan, shared = state.plan, state.plan.settings(repo)
    if units := merged_units(state, repo, commit):
        return [suite_for(plan, units)]
    # On the base, a unit's own setup or build may be what the repository needs, or may need that unit's work.
    units = plan.writers(repo) or [unit for unit in plan.units if unit.repo == repo]
    timeout = max(unit.timeout for unit in units)
    usual = [unit for unit in units if (unit.setup, unit.build) == (shared.setup, shared.build)]
    first = (usual or units)[0]
    simpler = [replace(first, build=shared.build), replace(first, setup=shared.setup, build=shared.build)]
    preparations = dict.fromkeys(suite_for(plan, [unit]).before for unit in (first, *simpler))
    return [Suite(before, shared_gates(plan, repo), timeout) for before in preparations]
