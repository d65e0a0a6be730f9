import os
import tempfile
from pathlib import Path

import click

from abreast.cli import _running

_OPENING = """\
This is a real run in a scratch repository. The three agents are scripted, so
it needs no account. One of them will claim that its tests pass when they don't.
"""
_CLOSING = """
abreast ran the tests itself, and caught the false claim of `rounding`. The two
honest units merged, and the rejected work is kept on its own branch. To look:

  cd {repo}
  abreast show rounding     # its claim, beside what abreast saw
  abreast land --partial    # move main to the verified result

Then, in a repository of your own:

  abreast run -p "one task" -p "another task" --gate "your test command\""""


@click.command("demo")
def command() -> None:
    """Watch a whole run, with scripted agents and no account.

    It works in a new temporary folder, which it leaves for you to look at.

    \b
    Example:
      abreast demo
    """
    from abreast import demo
    from abreast.errors import AbreastError
    from abreast.plan.load import load_plan
    from abreast.runner.commands import start
    from abreast.runner.engine import loop
    from abreast.runner.report import EXIT_CODES, report
    from abreast.views.text.report import print_report

    click.echo(_OPENING)
    folder = Path(tempfile.mkdtemp(prefix="abreast-demo-")).resolve()
    repo, plan = demo.set_up(folder)
    os.chdir(repo)
    os.environ.update(DEV_ROOT=str(folder), PATH=f"{folder}/bin{os.pathsep}{os.environ.get('PATH', '')}")
    with start.new_run(load_plan(str(plan))) as run, _running.showing_progress(run, after_id=0):
        loop.drive(run)
    final = report(run.state)
    click.echo()
    print_report(final, as_json=False)
    if final.outcome == "interrupted":
        raise SystemExit(EXIT_CODES[final.outcome])
    if not demo.went_as_told(repo, final):
        raise AbreastError(f"The demo did not go as it should. Run `abreast status` in {repo} to see why.")
    click.echo(_CLOSING.format(repo=repo))
