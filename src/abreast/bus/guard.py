"""What the hook asks: may this agent edit these files, and what should it be told after a tool call?

An edit that the runner would accept at the end is allowed here too.
"""

import os
from functools import cached_property
from typing import NamedTuple

from abreast.bus import Refusal, agents, contracts, inbox, lifecycle, locks, paths
from abreast.bus.agents import DEAD, DEFAULT_RUN, Agent
from abreast.bus.contracts import StoredContract
from abreast.bus.lifecycle import write_after_reaping
from abreast.store import Store, Transaction, events
from abreast.text import count, one_line

DRIFT_EVERY = 50
_MAX_UPDATE_CHARACTERS = 6_000


class _Block(NamedTuple):
    path: str
    reason: str
    refusal: Refusal


class _EditCheck:
    """Checks one tool call, which may change several files. It writes nothing."""

    def __init__(self, tx: Transaction, agent: Agent, targets: list[str]):
        self.tx = tx
        self.agent = agent
        self.stored = contracts.find(tx, agent.id)
        self.blocks: list[_Block] = []
        self.changes: dict[str, str] = {}
        """The paths that are allowed and count as its work, by their names in the store."""
        self.scratch: list[str] = []
        self._own: list[str] = []
        folders = _guarded_folders(tx, agent)
        for target in targets:
            self._locate(target, folders)
        for path in self._own:
            self._check(path)

    def _locate(self, target: str, folders: dict[str, str]) -> None:
        inside = {
            folder: path for folder in folders if (path := paths.relative_to(self.agent, folder, target))
        }
        if not inside:
            return
        paths.check_length(target)
        # Worktrees may lie inside one another, so the innermost decides.
        folder = max(inside, key=len)
        if folder != self.agent.worktree:
            self.blocks.append(self._elsewhere(target, folders[folder]))
        elif ".git" in paths.fold_case(self.agent, inside[folder]).split("/"):
            self.blocks.append(self._elsewhere(target, "git's own folder"))
        else:
            self._own.append(inside[folder])

    def _check(self, path: str) -> None:
        agent, stored, name = self.agent, self.stored, paths.key(self.agent, path)
        if stored and stored.forbids(agent, path):
            self.blocks.append(self._out_of_scope(stored, path))
        elif stored and stored.file_limit == 0:
            if path in self._tracked and not agents.has_mark(self.tx, agent.id, agents.SCRATCH, name):
                self.blocks.append(self._out_of_scope(stored, path))
            else:
                self.scratch.append(name)
        elif not contracts.is_regenerated(agent, path):
            if not (block := self._find_block(path)):
                self.changes[name] = path
            elif path not in self.ignored:
                self.blocks.append(block)

    @cached_property
    def _touched(self) -> set[str]:
        return set(agents.marked_paths(self.tx, self.agent.id, agents.TOUCHED))

    # These two start git, which is slow. Most edits never ask.
    @cached_property
    def ignored(self) -> set[str]:
        from abreast.bus import worktree

        return worktree.ignored(self.agent, [*self._own, *self._touched])

    @cached_property
    def _tracked(self) -> set[str]:
        from abreast.bus import worktree

        return worktree.tracked(self.agent, self._own)

    def _find_block(self, path: str) -> _Block | None:
        tx, agent, stored, name = self.tx, self.agent, self.stored, paths.key(self.agent, path)
        if agent.state == DEAD:
            return _Block(name, "dead", lifecycle.dead_error(agent))
        if stored and not stored.allows(agent, path):
            return self._out_of_scope(stored, path)
        if stored and stored.acked_at is None:
            advice = "Call manta.task_contract.read, then manta.ack_contract, then edit again."
            return _Block(
                name, "awaiting_ack", Refusal("state_error", f"Your contract awaits your ack. {advice}")
            )
        if stored and stored.file_limit and self._exceeds_limit(stored.file_limit, name):
            message = (
                f"{one_line(path)} is one file too many: your contract lets you change"
                f" {count(stored.file_limit, 'file')}. If the task needs more, broadcast a `blocker`."
            )
            return _Block(name, "file_limit", Refusal("out_of_scope", message))
        if other := locks.conflicting_lock(tx, agent, name):
            return _Block(name, "locked", locks.locked_error(tx, name, other))
        return None

    def _exceeds_limit(self, limit: int, name: str) -> bool:
        changed = {*self._touched, *self.changes}
        if name in changed or len(changed) < limit:
            return False
        return len(changed - {paths.key(self.agent, path) for path in self.ignored}) >= limit

    def _out_of_scope(self, stored: StoredContract, path: str) -> _Block:
        refusal = contracts.out_of_scope_error(self.tx, self.agent, stored, path)
        return _Block(paths.key(self.agent, path), "out_of_scope", refusal)

    def _elsewhere(self, target: str, whose: str) -> _Block:
        message = f"{one_line(target)} is in {whose}. Edit only your own files, in {self.agent.worktree}."
        return _Block(paths.key(self.agent, target), "elsewhere", Refusal("out_of_scope", message))


def _guarded_folders(tx: Transaction, agent: Agent) -> dict[str, str]:
    """The folders that the bus guards, each with a description of its owner."""
    nearby = "state <> 'DEAD' AND repository = ? UNION SELECT * FROM bus_clones WHERE cast_id = ? AND ? <> ?"
    others = agents.select(tx, nearby, agent.repository, agent.run_id, agent.run_id, DEFAULT_RUN)
    folders = {other.worktree: f"the worktree of {other.id}" for other in others}
    folders |= {other.checkout: "the user's checkout" for other in (*others, agent)}
    # A run or `join` may have been started from a linked worktree.
    folders[agent.repository.removesuffix("/.git")] = "the user's checkout"
    folders |= {agent.repository: "git's own folder", agent.worktree: "your worktree"}
    return {folder: whose for folder, whose in folders.items() if os.path.isabs(folder)}


class Updates(NamedTuple):
    events: list[events.Event]
    drift_report_due: bool


def before_edit(store: Store, agent_id: str, targets: list[str], folder: str) -> None:
    """Lock these resolved, absolute paths for the agent, or raise a Refusal and lock none of them."""
    with write_after_reaping(store) as tx:
        agent = _find_or_register(tx, agent_id, folder)
        if not agent:
            raise Refusal(
                "state_error",
                f"The store has no agent {one_line(agent_id, 64)}, so its scope is unknown. Call"
                " manta.register, or start the agent with `abreast join`.",
            )
        edit = _EditCheck(tx, agent, targets)
        if edit.blocks:
            raise _refuse(tx, agent, edit.blocks)
        for name in edit.scratch:
            agents.add_mark(tx, agent.id, agents.SCRATCH, name)
        for name in edit.changes:
            _record_edit(tx, edit, name)
        lifecycle.record_heartbeat(tx, agent.id)


def denial_reason(store: Store, agent_id: str, targets: list[str], folder: str) -> str | None:
    """`before_edit`, with its refusal as text."""
    try:
        before_edit(store, agent_id, targets, folder)
    except Refusal as refusal:
        return refusal.message
    return None


def after_tool(store: Store, agent_id: str, folder: str) -> Updates:
    with write_after_reaping(store) as tx:
        agent = _find_or_register(tx, agent_id, folder)
        if not agent or agent.state == DEAD:
            return Updates([], drift_report_due=False)
        actions = agent.actions + 1
        due = actions - agent.drift_asked_at >= DRIFT_EVERY
        asked_at = actions if due else agent.drift_asked_at
        agents.update(tx, agent, actions=actions, drift_asked_at=asked_at, last_heartbeat_at=tx.now)
        return Updates(inbox.take(tx, agent.id, _MAX_UPDATE_CHARACTERS), due)


def _find_or_register(tx: Transaction, agent_id: str, folder: str) -> Agent | None:
    """A name that the store has never seen is likelier a wrong store than an agent that may do anything."""
    if agent := agents.find(tx, agent_id):
        return agent
    return lifecycle.auto_register(tx, agent_id, folder) if contracts.find(tx, agent_id) else None


def _refuse(tx: Transaction, agent: Agent, blocks: list[_Block]) -> Refusal:
    agents.update(tx, agent, actions=agent.actions + 1)
    for path, reason, refusal in blocks:
        owner = {"owner": refusal.details["ownerCloneId"]} if reason == "locked" else {}
        event = agents.log(tx, agent, "edit_blocked", path=path, reason=reason, **owner)
        if reason == "locked":
            agents.add_mark(tx, agent.id, agents.STOPPED, path, event.id)
        elif refusal.code == "out_of_scope":
            agents.add_mark(tx, agent.id, agents.DENIED, path, event.id)
    messages = list(dict.fromkeys(block.refusal.message for block in blocks))[:5]
    if any(block.refusal.code == "out_of_scope" for block in blocks):
        messages.append(
            f"Your fragility is now {agents.fragility(tx, agent.id)}; at 0, a run stops its unit."
        )
    return Refusal(blocks[0].refusal.code, "\n".join(messages), **blocks[0].refusal.details)


def _record_edit(tx: Transaction, edit: _EditCheck, name: str) -> None:
    agent = edit.agent
    if agent.overlap != "merge":
        locks.try_lock(tx, agent, name)
    elif not agents.has_mark(tx, agent.id, agents.TOUCHED, name):
        _notify_of_shared_edit(tx, edit, name)
    if agent.overlap == "lock":
        agents.add_mark(tx, agent.id, agents.KEPT, name)
    agents.add_mark(tx, agent.id, agents.TOUCHED, name)
    agents.remove_mark(tx, agent.id, agents.STOPPED, name)


def _notify_of_shared_edit(tx: Transaction, edit: _EditCheck, name: str) -> None:
    agent = edit.agent
    others = [
        other
        for other in agents.siblings(tx, agent)
        if other.repository == agent.repository and agents.has_mark(tx, other.id, agents.TOUCHED, name)
    ]
    if others and edit.changes[name] not in edit.ignored:
        for other in others:
            for one, another in ((agent, other), (other, agent)):
                inbox.post(tx, one.id, agents.log(tx, one, "shared_edit", path=name, other=another.id))
