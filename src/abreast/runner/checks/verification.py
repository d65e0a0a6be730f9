"""Everything that is run on the base, and on a unit's work before it may merge."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast.git import refs, trees
from abreast.globs import Scope
from abreast.plan.model import Unit
from abreast.protect import Protection
from abreast.runner import merge
from abreast.runner.checks import red_base
from abreast.runner.checks.old_tests import Merge, OldTests, changed_lines, history
from abreast.runner.checks.suites import Suite, merged_units, proofs, suite_for, suites_at
from abreast.runner.checks.unread import ChangedFiles
from abreast.runner.checks.verifier import Verifier
from abreast.runner.execution import copying, gate_output
from abreast.runner.execution.commands import fault, tests_lost
from abreast.runner.state.hidden_gates import is_hidden
from abreast.runner.state.records import Failure, RunState, Verdict
from abreast.text import one_line, some

_IF_HIDDEN = (
    "A hidden gate of the whole plan must pass on the base. If it tests new behaviour, move it to the unit"
    " that adds that, or give it `junit`: abreast resume --plan FILE."
)
_IF_MEANT = (
    "If those changes to tests are meant, give their units `changes_tests`: abreast resume --plan FILE."
)


def check_base(verifier: Verifier) -> Verdict:
    """The gates must be green before any work joins: on the base, or on the result if they have changed."""
    state, repo = verifier.state, Path(verifier.repo)
    verdict = _on_tip(verifier)
    if verdict.failure and verdict.failure.reason == "gate":
        verdict = _with_ignored_files(verifier) or verdict
    if not (failure := verdict.failure) or failure.reason == "flaky":
        return verdict
    if failure.reason == "gate" and is_hidden(failure.log):
        failure = replace(failure, advice=_IF_HIDDEN, offer="abreast resume --plan FILE")
    elif failure.reason == "gate":
        failure = red_base.explained(failure, repo, copying.for_unit(repo, state.plan, verdict.copies))
    else:
        failure = replace(failure, advice=_IF_MEANT)
    where = "the run's result" if state.repos[verifier.repo].merged else "the base"
    why = f"On {where}, before any new work, {failure.why}."
    return Verdict(failure=replace(failure, reason="base_red", why=why))


def _with_ignored_files(verifier: Verifier) -> Verdict | None:
    """With all that may be copied unasked, and then with only those that were read, if they are enough."""
    offered = tuple(
        dict.fromkeys([*verifier.copies, *copying.safe_to_copy(Path(verifier.repo), verifier.state.plan)])
    )
    if offered == verifier.copies:
        return None
    verdict = _on_tip(verifier.with_copies(offered), watched=offered)
    read = tuple(path for path in offered if verdict.read.get(path))
    if verdict.failure or read in ((), offered):
        return verdict
    return verdict if (fewer := _on_tip(verifier.with_copies(read))).failure else fewer


def _on_tip(verifier: Verifier, watched: tuple[str, ...] = ()) -> Verdict:
    state, repo = verifier.state, verifier.state.repos[verifier.repo]
    base, verdict = state.plan.base(repo.repo).commit, Verdict()
    for suite in suites_at(state, repo.repo, repo.tip) if state.plan.writers(repo.repo) else ():
        found = verifier.verify(repo.tip, suite, beside=None if repo.tip == base else base, watched=watched)
        has_run = not found.failure or found.failure.command in [gate.command for gate in suite.gates]
        verdict = found if has_run or not verdict.failure else verdict
        if has_run:
            break
    return verdict._replace(copies=verifier.copies)


def verify_batch(verifier: Verifier, commits: Mapping[str, str | None], commit: str) -> Verdict:
    """Of the units together. Only a verdict on one unit alone says who is at fault.

    `commits` has each unit's commit on the way to `commit`, or None if it changed nothing.
    """
    changed = ChangedFiles(verifier.state, verifier.repo, commits)
    return changed.judged(_verify_together(verifier, commits, commit, changed.paths))


def _verify_together(
    verifier: Verifier, commits: Mapping[str, str | None], commit: str, watched: tuple[str, ...]
) -> Verdict:
    state, alone = verifier.state, len(commits) == 1
    units, tip = [state.plan.unit(label) for label in commits], state.repos[verifier.repo].tip
    suite = suite_for(state.plan, [*merged_units(state, verifier.repo), *units])
    if all("flaky" in state.units[label].accepted for label in commits):
        suite = suite.allowing_flaky(suite.gates)
    verdict = verifier.run_gates(commit, suite, beside=tip, rerun_if_red=alone, watched=watched)
    if verdict.failure:
        return _as_clash(verifier, units[0], verdict) if alone else verdict
    for unit in units:
        if failure := _proves_nothing(verifier, unit, commit, suite):
            return verdict._replace(failure=failure)
    new = list(_merges(state, tip, commits, suite))
    if not (suite.gates and new) or (alone and new[0].accepted):
        return verdict
    old_tests = OldTests(state, verifier, suite, history(state, verifier.repo), new)
    if lost := _without_permission(verdict.lost, new, old_tests):
        failure = tests_lost(lost, verdict.checks)
        details = (*failure.details, *changed_lines(new, lost))
        return verdict._replace(failure=replace(failure, details=details))
    return verdict._replace(failure=old_tests.failure(commit))


def _merges(state: RunState, tip: str, commits: Mapping[str, str | None], suite: Suite) -> Iterator[Merge]:
    parent, commands = tip, tuple(dict.fromkeys(gate.command for gate in suite.gates))
    for label, commit in commits.items():
        if commit:
            accepted = "tests_changed" in state.units[label].accepted
            yield Merge(state.plan.unit(label), parent, commit, tip, commands, accepted)
            parent = commit


def _without_permission(lost: Mapping[str, str], new: Sequence[Merge], old_tests: OldTests) -> list[str]:
    """The lost tests that `changes_tests` does not cover. In a batch, nobody knows whose they are."""
    if not lost or len(new) > 1 or not (permission := new[0].unit.changes_tests):
        return list(lost.values())
    [merge] = new
    paths = trees.changed_paths(Path(merge.unit.repo), merge.parent, merge.commit)
    if permission is not True and not any(map(Scope(permission).covers, paths)):
        return list(lost.values())
    if not merge.unpermitted.alters_tests:
        return []
    # A test that comes back with the other changes was lost through those.
    still_lost = old_tests.without_new(merge.commit).lost
    return [sentence for test, sentence in lost.items() if test not in still_lost]


def _as_clash(verifier: Verifier, unit: Unit, verdict: Verdict) -> Verdict:
    """A red gate is a clash if the unit passes without the siblings that merged while it worked."""
    state, record, failure = verifier.state, verifier.state.units[unit.label], verdict.failure
    repo, base = state.repos[unit.repo], record.changeset.base
    if unit.branch:
        base = state.plan.base(unit.repo).commit  # Where it forked may be long before that.
    if not (base and failure and failure.reason == "gate"):
        return verdict
    if not refs.is_ancestor(Path(unit.repo), base, repo.tip):
        return verdict  # Alone, it would have dropped work under it.
    later = set(trees.commits_between(Path(unit.repo), base, repo.tip))
    siblings = [label for label in repo.merged if later.intersection(state.units[label].commits)]
    siblings = [label for label in siblings if label not in record.changeset.stacked_on]
    if siblings and not _passes_alone(verifier, unit, base):
        siblings = []
    # A fix starts on top of its siblings, so failing the same gate again is still that clash.
    if not siblings and record.failure and record.failure.command == failure.command:
        siblings = list(record.clashes_with)
    if not siblings:
        return verdict
    why = f"it passes alone, but together with {some(siblings, 5)} {failure.why}"
    return verdict._replace(failure=replace(failure, reason="clash", why=why), clashes_with=tuple(siblings))


def _passes_alone(verifier: Verifier, unit: Unit, base: str) -> bool:
    state = verifier.state
    commit = merge.on_top(state, verifier.executor, unit, base)
    suite = suite_for(state.plan, [*merged_units(state, unit.repo, base), unit])
    return (
        isinstance(commit, str)
        and not verifier.run_gates(commit, suite, beside=base, rerun_if_red=False).failure
    )


def _proves_nothing(verifier: Verifier, unit: Unit, commit: str, suite: Suite) -> Failure | None:
    state, record, repo = verifier.state, verifier.state.units[unit.label], Path(unit.repo)
    base, work = record.changeset.base, record.changeset.work
    # A revision starts from a tree that holds the code, where the proof has been shown already.
    if not (unit.proves and unit.writes and base and work) or record.commits:
        return None
    protection = Protection(repo, base, work, unit.protect, [g.command for g in suite.gates])
    without_code = trees.commit(repo, protection.tests_only(), [base], "Tests without the code")
    own = suite_for(state.plan, [*merged_units(state, unit.repo, base), unit])
    suites = [own, *suites_at(state, unit.repo, base)]
    for proof in proofs(unit):
        name = f"`{one_line(proof.command, 80)}`"
        if not fault(ran := verifier.try_once(without_code, proof, suites)):
            why = f"{name} passes even without its new code, so it proves nothing"
            advice = "If that code was taken for a test, set `protect`."
            return Failure("proves_nothing", why, ran.log, proof.command, advice=advice)
        # A test that is skipped, or expected to fail, is red without the code too, for want of an import.
        ran = verifier.try_once(commit, proof, [suite])
        if (now := gate_output.tally(Path(ran.log))).not_run:
            before = gate_output.tally(Path(verifier.try_once(base, proof, suites).log))
            if now.not_run > before.not_run and now.passed <= before.passed:
                why = f"the new tests of {name} are skipped or expected to fail, so it proves nothing"
                return Failure("proves_nothing", why, ran.log, proof.command)
    return None
