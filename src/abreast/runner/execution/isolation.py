"""What each process of a run may write and see. `abreast.sandbox` enforces it."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast import process, sandbox
from abreast.agents.protocol import Task
from abreast.checkout.walking import read_text_start
from abreast.files import delete_folder
from abreast.git import trees, worktrees
from abreast.git.caches import is_cache_path
from abreast.git.command import git_folder, own_folder
from abreast.git.private_folder import private_git_folder
from abreast.plan.model import Plan, Unit
from abreast.protect.scripts import Reach
from abreast.runner.execution.executor import RunInfo, Sink
from abreast.runner.state.events import Warned
from abreast.text import one_line, some

ThroughGateway = Callable[[Mapping[str, str], str | None], dict[str, str]]
"""Gives an environment in which this agent, or no agent, reaches the bus without the store."""

WAY_OUT = "To go on without the sandbox: abreast resume --sandbox off."
UNADVERTISED = "Without a sandbox, hidden gates are only unadvertised: an agent that looks can read them."
# No program gains privileges inside, and ssh distrusts root's files there, which seem to be nobody's.
_NEEDS_OUTSIDE = {"sudo", "doas", "su", "pkexec", "ssh", "scp", "sftp", "rsync", "git push"}
_NO_SUDO = '"no new privileges" flag'
_READ_BYTES = 2**18

support = cache(sandbox.detect)


class UnderTest(NamedTuple):
    """What is in the worktree of a verification."""

    commit: str
    built: Collection[str]
    """Ignored paths of which the command sees the worktree's, whatever the checkout has."""
    note_built: Callable[[set[str]], None]
    """Called with the paths that came from the checkout, although the worktree built its own."""


class Isolation:
    """For one mode. Under `off`, it leaves each process as it is."""

    def __init__(self, info: RunInfo, sink: Sink, through_gateway: ThroughGateway) -> None:
        self._info, self._plan, self._sink, self._through_gateway = info, info.plan, sink, through_gateway
        self._temporary = Path(info.folder, "tmp")
        self.withheld: dict[str, list[str]] = {}
        """By repository, the checkout's build output that its latest gate did not see."""

    def follow(self, plan: Plan) -> None:
        """Added units may bring hidden gates."""
        self._plan = plan

    def task(self, task: Task, unit: Unit, agent_id: str | None) -> Task:
        """The task of a unit, a probe or the judge, inside the sandbox."""
        if self._info.sandbox == "off" or (unit.run and self._must_be_outside(unit.run, unit.repo)):
            self._warn_of_open_secrets()
            return task
        env = self._through_gateway(task.env, agent_id)
        state = () if unit.run else sandbox.agent_state(unit.agent, env)
        policy = self._policy(unit.repo, task.folder, env, state, may_install=bool(unit.run))
        policy = replace(policy, writable=(*policy.writable, str(task.scratch)))
        # Its earlier attempts stay in sight, since it may continue one's session.
        policy = self._without_secrets(policy, but=(str(task.scratch.parent),))
        return dataclasses.replace(task, env=env, wrapper=sandbox.wrapper(support(), policy, env))

    @contextmanager
    def job(
        self, job: process.Job, repo: str, under_test: UnderTest | None, *, is_hidden: bool = False
    ) -> Iterator[process.Job]:
        """A setup, build or gate command, inside the sandbox."""
        is_in_place = job.folder == Path(repo)
        if self._info.sandbox == "off" or (is_in_place and self._must_be_outside(job.argv[-1], repo)):
            self._warn_of_open_secrets()
            yield job
            return
        env = self._through_gateway(job.env, None)
        policy = self._policy(repo, job.folder, env)
        if not under_test:
            policy = self._without_secrets(policy)
            yield dataclasses.replace(job, env=env, wrapper=sandbox.wrapper(support(), policy, env))
            return
        changes = trees.changes(Path(repo), self._plan.base(repo).commit or "", under_test.commit)
        with (
            sandbox.checkout_view(
                support(),
                replace(policy, hidden=self._worktree_folders),
                job.folder,
                self._checkouts[repo],
                view_folder(job.folder),
                built=under_test.built,
                deleted=[change.path for change in changes if not change.new],
            ) as view,
            ExitStack() as stack,
        ):
            self.withheld[repo] = [path for path in view.withheld if not is_cache_path(Path(path).name)]
            policy = self._without_secrets(view.policy, replaced=self._checkouts[repo])
            if is_hidden:
                policy, env["TMPDIR"] = stack.enter_context(self._own_temporary_folder(policy))
            yield dataclasses.replace(job, env=env, wrapper=sandbox.wrapper(support(), policy, env))
            under_test.note_built(view.also_made_in(job.folder))

    def report_refusals(self, who: str, log: Path, failed_in: Path | None = None) -> None:
        """Warn about writes that the sandbox refused."""
        if paths := [*filter(self._may_refuse, sandbox.refused_paths(log))] or self._named_links(
            log, failed_in
        ):
            advice = "If that is needed, list the path under `writable` in the plan."
            self._sink.record(Warned(f"The sandbox kept {who} from writing {some(paths, 5)}. {advice}"))
        elif _NO_SUDO in process.tail(log):
            self._sink.record(Warned(f"The sandbox kept {who} from using sudo. {WAY_OUT}"))

    def close(self) -> None:
        delete_folder(self._temporary)

    def _warn_of_open_secrets(self) -> None:
        if self._info.sandbox == "off" and self._plan.hidden_gates:
            self._sink.record(Warned(UNADVERTISED))

    def _without_secrets(
        self, policy: sandbox.Policy, *, but: tuple[str, ...] = (), replaced: Sequence[Path] = ()
    ) -> sandbox.Policy:
        """Hides every trace of hidden gates. In the checkouts `replaced`, a worktree is mounted instead."""
        plan = self._plan
        if not (plan.hidden_gates or plan.hidden_files):
            return policy
        if not support().hides_processes:
            text = "This sandbox can't hide processes, so agents can see a hidden gate's command as it runs."
            self._sink.record(Warned(text))
        homes = {Path(self._info.folder).parents[1], *(own_folder(Path(repo)) for repo in self._checkouts)}
        stores = (self._info.bus, *(home / "store.db" for home in homes))
        secrets: list[str | Path] = [
            *plan.hidden_folders,
            *plan.hidden_files,
            *(home / "runs" for home in homes),
            *(f"{store}{ending}" for store in stores for ending in ("", "-wal", "-shm")),
        ]
        lent = [mount.target for mount in policy.mounts if mount.source == mount.target]
        in_sight = (
            str(path)
            for path in (Path(os.path.realpath(secret)) for secret in secrets)
            if any(map(path.is_relative_to, lent)) or not any(map(path.is_relative_to, replaced))
        )
        return replace(
            policy,
            read_only=(*policy.read_only, *but),
            hidden=(*self._worktree_folders, *in_sight),
            hides_processes=True,
        )

    @contextmanager
    def _own_temporary_folder(self, policy: sandbox.Policy) -> Iterator[tuple[sandbox.Policy, str]]:
        """Test runners put tests' names and code there. Its path is short, since sockets go there too."""
        self._temporary.mkdir(mode=0o700, exist_ok=True)
        real = tempfile.mkdtemp(prefix="hidden-", dir=self._temporary)
        try:
            if policy.mode == "strict":
                yield replace(policy, temporary=real), "/tmp"
            else:
                with tempfile.TemporaryDirectory(prefix="abreast-") as shown:
                    mount = sandbox.Mount(real, os.path.realpath(shown), "allow")
                    yield replace(policy, mounts=(*policy.mounts, mount)), shown
        finally:
            delete_folder(Path(real))

    def _may_refuse(self, path: str) -> bool:
        """An agent's own sandbox refuses writes in the same words, and `writable` won't help there."""
        if self._info.sandbox == "strict" or not os.path.isabs(path):
            return True
        environments = _virtual_environments("", os.environ)
        return any(map(Path(os.path.realpath(path)).is_relative_to, (*self._protected, *environments)))

    def _named_links(self, log: Path, folder: Path | None) -> list[str]:
        """Node reports a folder that it can't make as missing, so a link that an error names is a suspect."""
        said = process.tail(log, _READ_BYTES)
        links = (path for path in folder.glob("*") if path.is_symlink()) if folder else ()
        targets = (Path(os.path.realpath(link)) for link in links if f"mkdir '{link}/" in said)
        return [str(path) for path in targets if any(map(path.is_relative_to, self._protected))]

    def _policy(
        self,
        repo: str,
        folder: Path,
        env: Mapping[str, str],
        state: Sequence[str] = (),
        *,
        may_install: bool = False,
    ) -> sandbox.Policy:
        mode, is_in_place = self._info.sandbox, folder == Path(repo)
        assert mode != "off"
        environments = _virtual_environments(repo, env)
        read_only = (*self._protected, *environments)
        asked = map(os.path.expanduser, self._plan.settings(repo).writable)
        writable = [str(folder), *(os.path.join(repo or folder, path) for path in asked)]
        if own := self._git_folder(repo, folder):
            writable.append(str(own))
        if mode == "auto" and (may_install or is_in_place):
            writable += environments
        usual = [*state, *sandbox.tool_caches(env)]
        if mode == "auto":
            # They can be written anyway, unless the checkout is around them, as a home folder may be.
            usual += filter(os.path.isabs, [env.get("TMPDIR", "")])
            usual = [path for path in usual if any(map(Path(path).resolve().is_relative_to, read_only))]
        return sandbox.Policy(
            mode=mode,
            folder=str(folder),
            read_only=read_only,
            writable=(*writable, *usual, *self._info.shared),
            temporary=str(self._temporary / folder.name),
        )

    def _git_folder(self, repo: str, folder: Path) -> Path | None:
        if repo not in self._checkouts:
            return None
        if folder == Path(repo):
            return git_folder(folder)
        # A worktree that 0.1.0 made has none.
        return private if (private := private_git_folder(Path(repo), folder)).is_dir() else None

    def _must_be_outside(self, command: str, repo: str) -> bool:
        """Whether a command of the user's, or a script in the checkout that it calls, needs sudo or ssh."""
        if self._info.sandbox != "auto":
            return False
        programs = set[str]()
        for step in Reach([command], lambda path: read_text_start(Path(repo, path), _READ_BYTES)).steps:
            is_push = step.program == "git" and "push" in step.words and "stash" not in step.words
            programs |= {"git push" if is_push else step.program, *map(os.path.basename, step.wrappers)}
        if found := programs & _NEEDS_OUTSIDE:
            what = f"`{one_line(command, 80)}` runs outside the sandbox"
            self._sink.record(Warned(f"{what}, since `{min(found)}` may not work inside."))
        return bool(found)

    @cached_property
    def _protected(self) -> tuple[str, ...]:
        repos = [Path(repo) for repo in self._checkouts]
        paths: list[str | Path] = [
            *(base.repo for base in self._plan.bases),
            *(path for checkouts in self._checkouts.values() for path in checkouts),
            *map(git_folder, repos),
            *map(own_folder, repos),
            *self._worktree_folders,
            *self._info.records,
        ]
        # Only what exists can be made read-only.
        for repo in repos:
            own_folder(repo).mkdir(mode=0o700, exist_ok=True)
        return tuple(map(os.path.realpath, paths))

    @cached_property
    def _worktree_folders(self) -> tuple[str, ...]:
        bases = [base for base in self._plan.bases if base.commit]
        return tuple({str(worktrees.root(Path(base.repo))) for base in bases})

    @cached_property
    def _checkouts(self) -> dict[str, list[Path]]:
        """By repository: the user's checkout, and their other worktrees of it."""
        found = {}
        for repo in (base.repo for base in self._plan.bases if base.commit):
            paths = worktrees.listed(Path(repo))
            found[repo] = [
                Path(repo),
                *(path for path in paths if str(path.parent) not in self._worktree_folders),
            ]
        return found


def shows_refusal(log: str | None) -> bool:
    return bool(log and (sandbox.refused_paths(Path(log)) or _NO_SUDO in process.tail(Path(log))))


def view_folder(worktree: Path) -> Path:
    """Beside it, since a view holds hard links to its files."""
    return worktree.with_name(f"{worktree.name}.view")


def _virtual_environments(repo: str, env: Mapping[str, str]) -> list[str]:
    """Those that are active, and those in the usual places in the checkout."""
    places = [env.get("VIRTUAL_ENV", ""), *map(os.path.dirname, env.get("PATH", "").split(os.pathsep))]
    places += [os.path.join(repo, name) for name in (".venv", "venv")]
    found = (place for place in places if os.path.isabs(place) and os.path.exists(f"{place}/pyvenv.cfg"))
    return list(dict.fromkeys(map(os.path.realpath, found)))
