"""`abreast with`: run a command while holding a lock, a lease, a permit or tokens."""

import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from abreast import Client, Grant

_LOST = 75  # EX_TEMPFAIL
_WEEK = 604_800
_OPTIONS = {
    "lock": ("ttl", "holder"),
    "lease": ("ttl", "holder"),
    "semaphore": ("capacity", "ttl", "holder"),
    "rate": ("rate", "capacity", "tokens"),
}
"""What each kind takes. A semaphore and a rate gate need the first."""
_UNITS = {"": 1, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3_600, "hour": 3_600}
_UNITS |= {"d": 86_400, "day": 86_400}


def _subject(_context: click.Context, _parameter: click.Parameter, text: str) -> tuple[str, str]:
    kind, _, key = text.partition(":")
    if kind not in _OPTIONS or not key:
        raise click.BadParameter(f"write lock:KEY, lease:KEY, semaphore:KEY or rate:KEY, not {text!r}.")
    return kind, key


def _rate(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    rate = text.replace(" ", "").lower()
    found = re.fullmatch(rf"(\d{{1,9}})/(?=.)(\d{{0,6}})({'|'.join(_UNITS)})s?", rate)
    # 100/ms must not pass for a hundred in some minutes.
    if not found or rate.endswith("ms"):
        raise click.BadParameter(f"write tokens and a period, such as 10/s, 100/min or 5/30s, not {text!r}.")
    return int(found[1]), int(found[2] or 1) * _UNITS[found[3]]


class _Command(click.Command):
    """Takes all after the first `--` as the command, so that its options never pass for ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        argv = args[split + 1 :]
        if not (argv or ctx.resilient_parsing or {"-h", "--help"} & set(args)):
            raise click.UsageError("Put the command after `--`, as in: abreast with lock:build -- make", ctx)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["argv"] = argv
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["KIND:KEY [OPTIONS] -- COMMAND..."]


@click.command("with", cls=_Command)
@click.argument("subject", metavar="KIND:KEY", callback=_subject)
@click.option(
    "--capacity",
    metavar="N",
    type=click.IntRange(1),
    help="For a semaphore: how many may run at once. For a rate: the largest burst.",
)
@click.option(
    "--rate",
    metavar="N/PERIOD",
    callback=_rate,
    help="For a rate: the limit, such as 10/s, 100/min, 5/30s, 1000/h or 5000/day.",
)
@click.option(
    "--tokens",
    metavar="N",
    type=click.IntRange(1),
    help="For a rate: how many calls this command counts as.  [default: 1]",
)
@click.option(
    "--ttl",
    metavar="SECONDS",
    type=click.IntRange(1, _WEEK),
    help="Seconds until a crashed holder's lock, lease or permit expires. Not a time limit.  [default: 30]",
)
@click.option(
    "--holder",
    metavar="NAME",
    help="Hold it under this name. Commands with the same name share it. Not for a rate.",
)
@click.option(
    "-w",
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(0),
    help="Give up after this many seconds.  [default: wait forever]",
)
@click.option("-n", "--no-wait", is_flag=True, help="Give up at once.")
@click.option(
    "-E",
    "--conflict-exit-code",
    metavar="CODE",
    type=click.IntRange(0, 255),
    default=1,
    show_default=True,
    help="The exit code after giving up.",
)
@click.option("-q", "--quiet", is_flag=True, help="Print nothing about waiting or giving up.")
@click.option(
    "--namespace",
    metavar="NAME",
    default="default",
    show_default=True,
    help="Keys are shared only within one namespace.",
)
@click.option(
    "--url", metavar="URL", help="Go through this `abreast serve`, with the token in ABREAST_TOKEN."
)
def command(
    subject: tuple[str, str],
    argv: list[str],
    wait: float | None,
    no_wait: bool,
    conflict_exit_code: int,
    quiet: bool,
    namespace: str,
    url: str | None,
    **options: Any,
) -> None:
    """Run a command under a lock, a semaphore, a lease or a rate limit.

    Put the command after `--`. abreast waits its turn, renews the lock while the command runs, and passes on
    signals and the exit code. If the lock is lost, it stops the command and exits with 75. ABREAST_FENCE
    holds a fencing token: a number that is higher for each new holder.

    \b
    abreast with lock:deploy -- ./deploy.sh
    abreast with semaphore:gpu --capacity 2 -- make train
    abreast with lease:indexer --no-wait -- ./index-forever
    abreast with rate:search-api --rate 100/min -- ./fetch page-17
    """
    from abreast import GrantLost, NotGranted, connect
    from abreast.primitives import guarded

    options = _checked(subject[0], options)
    if url and not url.startswith(("http://", "https://")):
        raise click.UsageError("--url must start with http:// or https://. For a database, use --store.")
    guarded.require_program(argv[0])  # Before any wait, and before tokens are spent.
    _exit_cleanly_on(signal.SIGHUP, signal.SIGINT, signal.SIGTERM)

    def say(news: str) -> None:
        if not quiet:
            click.echo(f"abreast: {news}", err=True)

    try:
        with connect(url, namespace=namespace) as client, ExitStack() as held:

            def take(seconds: float | None) -> "Grant | None":
                grant = _ask(client, *subject, {**options, "wait": seconds}, guarded.wake)
                return grant and held.enter_context(grant)

            try:
                grant = take(0)
            except NotGranted as refusal:
                if no_wait or wait == 0:
                    raise
                say(f"{refusal.message} Waiting.")
                grant = take(wait)
            env = {**os.environ, **({"ABREAST_FENCE": str(grant.fence)} if grant else {})}
            code = guarded.run(argv, env, lambda: bool(grant and grant.lost))
    except NotGranted as refusal:
        say(f"{refusal.message} The command was not run.")
        code = conflict_exit_code
    except GrantLost as loss:
        outcome = "was stopped" if code is None else f"had ended, with exit code {code}"
        click.echo(f"abreast: {loss.message} The command {outcome}.", err=True)
        code = _LOST
    sys.exit(code)


def _checked(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - _OPTIONS[kind]:
        raise click.UsageError(f"--{name} does not apply to {kind}:KEY.")
    if kind in ("semaphore", "rate") and _OPTIONS[kind][0] not in given:
        raise click.UsageError(f"{kind}:KEY needs --{_OPTIONS[kind][0]}.")
    return given


def _exit_cleanly_on(*numbers: int) -> None:
    """So that a wait which is ended gives up its place in the queue."""
    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _frame: sys.exit(128 + number))


def _ask(
    client: "Client", kind: str, key: str, options: dict[str, Any], on_lost: Callable[[], None]
) -> "Grant | None":
    if kind == "rate":
        client.throttle(key, *options.pop("rate"), **options)
        return None
    grant: Grant = getattr(client, kind)(key, on_lost=on_lost, **options)
    return grant
