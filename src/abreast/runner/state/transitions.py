"""The state machine: what each event does to a run. It is pure, and nothing else changes a record."""

from typing import assert_never

from msgspec.structs import replace

from abreast.runner.state import attempts, candidates, merging, requests, reviewer
from abreast.runner.state import events as ev
from abreast.runner.state.draft import Draft, LogEntry, carry_review
from abreast.runner.state.records import ACTIVE, STUCK, RunState
from abreast.text import one_line, some


def transition(state: RunState, event: ev.Event) -> tuple[RunState, list[LogEntry]]:
    """The state after the event. Records that it leaves alone are shared with `state`."""
    draft = Draft(state)
    match event:
        case ev.Started():
            attempts.start(draft, draft.unit(event.label, "waiting"), event.share)
        case ev.AgentStarted():
            attempts.start_agent(draft, draft.unit(event.label, "preparing"), event)
        case ev.Progressed():
            attempts.note_progress(draft.unit(event.label, "working"), event)
        case ev.AgentEnded():
            attempts.end_agent(draft, draft.unit(event.label, "working"), event)
        case ev.BranchTaken():
            attempts.take_branch(draft, draft.unit(event.label, "preparing"), event)
        case ev.Saved():
            attempts.save(draft, draft.unit(event.label), event)
        case ev.Held():
            attempts.hold(draft, draft.unit(event.label), event.failure)
        case ev.Collected():
            attempts.collect(draft, draft.unit(event.label, "saving"), event)
        case ev.Probed():
            attempts.end_probe(draft, draft.unit(event.label, "probing"), event)
        case ev.Interrupted():
            record = draft.unit(event.label, "preparing", "probing")
            draft.try_again(record, record.kind)
        case ev.Blocked():
            # What holds it already still needs the person.
            if (record := draft.unit(event.label, *ACTIVE, *STUCK)).phase not in STUCK:
                draft.block(record, event.failure)
        case ev.BaseChecked():
            repo = draft.repo(event.repo)
            repo.checked, repo.excused_failures = True, event.excused_failures
            repo.copies, repo.is_red = event.copies, event.is_red
            if event.copies:
                names = some(list(event.copies), 20)
                draft.warn(f"The base needs ignored files of {repo.repo}, so worktrees get copies: {names}.")
        case ev.RepoBlocked():
            merging.block_repo(draft, draft.repo(event.repo), event.failure)
        case ev.BatchTaken():
            for label in event.labels:
                record = draft.unit(label, "queued")
                record.waits_for = ()
                draft.move(record, "verifying", "is being verified")
        case ev.CheckStarted():
            for record in state.units_in(event.repo, "verifying"):
                draft.unit(record.label).action = one_line(event.command)
        case ev.Requeued():
            record = draft.unit(event.label, "verifying")
            record.waits_for = event.after
            draft.move(record, "queued", f"waits for {some(list(event.after))}" if event.after else "")
        case ev.Rejected():
            merging.reject(draft, draft.unit(event.label, "verifying"), event.verdict)
        case ev.PassedInPlace():
            merging.pass_in_place(draft, draft.unit(event.label, "verifying"), event.verdict)
        case ev.PassedWithoutMerging():
            merging.pass_without_merging(draft, draft.unit(event.label, "verifying"), event.verdict)
        case ev.Reviewed():
            reviewer.end(draft, draft.unit(event.label, "reviewing"), event)
        case ev.Chosen():
            candidates.choose(draft, draft.unit(event.label, "verifying"), event.contest)
        case ev.Passed():
            merging.begin_merge(draft, draft.repo(event.repo), event)
        case ev.Merged():
            merging.merge(draft, draft.repo(event.repo))
        case ev.MergeRefused():
            merging.refuse_merge(draft, draft.repo(event.repo), event.cause)
        case ev.ScratchWorktree():
            repo = draft.repo(event.repo)
            others = tuple(path for path in repo.scratch if path != event.path)
            repo.scratch = (*others, event.path) if event.exists else others
        case ev.Decided():
            requests.decide(draft, event)
        case ev.Added():
            requests.add(draft, event.plan)
        case ev.Halted():
            requests.halt(draft, draft.unit(event.label), event.halt)
        case ev.Picked():
            requests.pick(draft, draft.unit(event.label), event.number)
        case ev.Rewound():
            requests.rewind(draft, draft.repo(event.repo), event)
        case ev.RequestApplied():
            draft.run.last_request = event.request_id
        case ev.Revised():
            requests.revise(draft, draft.unit(event.label, "done"), event.feedback)
        case ev.Landed():
            repo = draft.repo(event.repo)
            repo.landed, repo.landed_on, repo.landed_as = repo.tip, event.branch, event.commit
            draft.log("notice", f"landed: {event.branch} is at {event.commit[:10]} in {repo.repo}")
        case ev.Published():
            repo = draft.repo(event.repo)
            repo.published = {**repo.published, **event.commits}
            repo.template = event.template or repo.template
        case ev.PullChanged():
            repo = draft.repo(event.repo)
            repo.pulls = repo.pulls | {event.pull.branch: event.pull}
        case ev.BranchDeleted():
            record = draft.unit(event.label, "done")
            # A branch's own commits are in the history of its merge commit.
            if not state.plan.unit(event.label).branch:
                carry_review(record, to=record.commits[-1])
                record.merged_work = record.commits[-1]
                record.changeset = replace(record.changeset, base=event.parent, work=record.merged_work)
        case ev.Noticed():
            draft.log(event.type, event.text, event.label)
        case ev.Warned():
            draft.warn(event.text)
        case ev.Alerted():
            latest = {f"{event.label} {event.kind}": one_line(f"{event.label}: {event.text}", 500)}
            draft.run.alerts, draft.run.alerts_seen = draft.run.alerts | latest, event.id
            draft.log("alert", event.text, event.label, kind=event.kind)
        case ev.Judged():
            draft.run.judgement = event.judgement
        case ev.SandboxChosen():
            _choose_sandbox(draft, event)
        case ev.Resumed():
            draft.run.ended_at, draft.run.interrupted = None, False
            draft.log("run_resumed", f"run {state.run.id} goes on")
            for path in state.repos:
                draft.repo(path).failure = None
        case ev.Recovered():
            _recover(draft)
        case ev.Ended():
            draft.run.ended_at, draft.run.interrupted = event.at, event.interrupted
            draft.log("run_ended", "stopped" if event.interrupted else "")
        case _:
            assert_never(event)
    for record in draft.touched:
        if record.halt and not requests.is_at_work(draft.state, record):
            requests.carry_out_halt(draft, record)
    for label in dict.fromkeys(draft.state.plan.unit(record.label).task_label for record in draft.touched):
        candidates.follow_candidates(draft, label)
    return draft.state, draft.entries


def _choose_sandbox(draft: Draft, event: ev.SandboxChosen) -> None:
    if event.sandbox not in ("off", draft.run.sandbox):
        for path in draft.state.repos:
            draft.repo(path).checked = False
    draft.run.sandbox, draft.run.why_no_sandbox = event.sandbox, one_line(event.why_not, 2000)
    if event.why_not:
        draft.log("notice", f"the run goes on without a sandbox. {event.why_not}")


def _recover(draft: Draft) -> None:
    for path in draft.state.repos:
        draft.repo(path).merging = None
    for unit in draft.state.plan.units:
        record = draft.state.units[unit.label]
        if (phase := record.phase) == "preparing" or (phase == "probing" and record.halt):
            draft.move(draft.unit(unit.label), "waiting")
        elif phase == "reviewing":
            draft.move(draft.unit(unit.label), "queued")
        elif phase == "verifying":
            draft.move(draft.unit(unit.label), "saving" if unit.in_place else "queued")
