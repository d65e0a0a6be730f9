"""`abreast join`: put an interactive agent on the bus for as long as it lives."""

import os
import sys

import click

from abreast.cli import _bus
from abreast.text import plain, some

_EXAMPLE = "abreast join auth --writes src/auth -- claude"


class _Command(click.Command):
    """All after the first `--` is the agent's command. Before it, a shell may have expanded a pattern."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours = args[: args.index("--")] if "--" in args else args
        argv = args[len(ours) + 1 :]
        rest = super().parse_args(ctx, list(ours))
        if not ctx.resilient_parsing and (not argv or (rest and not ctx.params["writes"])):
            raise click.UsageError(f"Put the agent's command after `--`, as in: {_EXAMPLE}", ctx)
        ctx.params.update(argv=argv, writes=(*(ctx.params.get("writes") or ()), *rest))
        return []

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["NAME [OPTIONS] -- COMMAND..."]


def _say(news: str) -> None:
    click.echo(f"abreast: {plain(news)}", err=True)


@click.command("join", cls=_Command, context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option(
    "--writes",
    multiple=True,
    metavar="PATH...",
    help="The paths it may change, relative to the repository's root.  [default: everything]",
)
@click.option("--worktree", is_flag=True, help="Give it a worktree of its own, on abreast/join/NAME.")
@click.option("--task", default="What its user asks of it.", help="Its task, as `abreast contract` shows it.")
def command(name: str, writes: tuple[str, ...], worktree: bool, task: str, argv: list[str]) -> None:
    """Run an interactive agent, and keep it out of other agents' files.

    Put the agent's command after `--`. claude, codex, gemini and opencode get tools to coordinate with
    other agents, and a hook that locks each file they edit and denies edits outside --writes. Any other
    command gets its NAME in ABREAST_CLONE, which `abreast call` and `abreast mcp` read. The agent's locks
    and claims are released when it exits.

    \b
    abreast join auth --writes src/auth tests/auth -- claude
    abreast join docs --writes '**/*.md' --worktree -- codex
    """
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from abreast import agents
    from abreast.bus import joining, patterns, wire
    from abreast.git.command import ask, clean_environment, top_level
    from abreast.primitives import guarded

    wire.check_agent_id("NAME", name)
    guarded.require_program(argv[0])
    if os.sep in argv[0]:
        argv[0] = os.path.abspath(argv[0])
    repo = (top_level(Path.cwd()) or Path.cwd()).resolve()
    scope = patterns.from_root(repo, writes or ["**"])
    store = _bus.store()
    joining.require_free(store, name)
    folder = joining.own_worktree(repo, name) if worktree else repo
    env = {**clean_environment(), "ABREAST_CLONE": name, "ABREAST_BUS": store.location}
    if worktree:
        os.chdir(folder)
        env["PWD"] = str(folder)

    with (
        TemporaryDirectory(prefix="abreast-join-") as scratch,
        joining.joined(store, name, repo, folder, task, scope) as claimed,
    ):
        attached, extra = agents.attach(argv, Path(scratch))
        _say(f"{name} is on the bus, and may change {some(scope, 8) if writes else 'anything'} in {folder}.")
        if claimed:
            _say(f"Last time it had claimed {some(claimed, 8)}.")
        if attached == argv and not extra:
            _say(f"{os.path.basename(argv[0])} has no hook, so it must call manta.lock itself.")
        code = guarded.run(attached, {**env, **extra}, lambda: False)
        joining.note_exit(store, name, code)
    if worktree:
        branch = joining.branch_of(name)
        _say(f"The work of {name} is in {folder}, on the branch {branch}.")
        is_dirty = folder.is_dir() and ask(folder, "status", "--porcelain", "--untracked-files=normal")
        first = "Some of it is not committed. Commit that there, then" if is_dirty else "To"
        _say(f"{first} check it with your gates: abreast verify {branch}")
    sys.exit(code)
