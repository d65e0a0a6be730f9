"""The plan of `abreast verify`."""

from collections.abc import Sequence
from pathlib import Path

from abreast.git.command import ask
from abreast.git.names import resolve
from abreast.plan import branches, labels, settings_file
from abreast.plan.check import check_object
from abreast.plan.model import SETTINGS_FILE, Plan
from abreast.plan.options import command_keys, refuse_empty
from abreast.plan.problems import Diagnostics, quoted
from abreast.plan.project import detected_setup
from abreast.plan.repos import root_around
from abreast.plan.units import refuse_too_many


def plan_from_branches(
    refs: Sequence[str],
    *,
    base: str | None,
    gates: Sequence[str] = (),
    setup: Sequence[str] = (),
    allow_test_changes: bool = False,
    folder: Path,
) -> Plan:
    """A unit for each ref, under the base's rules, since the checkout may be a stranger's work."""
    diagnostics, names = Diagnostics(), list(dict.fromkeys(refs))
    refuse_too_many(len(names), diagnostics)
    refuse_empty({"REF": names, "--base": [base]}, diagnostics)
    flags = command_keys(gates, setup)
    source, current = None, None
    if root := root_around(folder):
        if not (base := base or branches.default_base(root, names)):
            message = (
                "What is checked out is the work to verify, and no main branch was found to verify it on."
            )
            raise diagnostics.fatal(None, message, "Name the branch that it is to merge into, with `--base`.")
        current = ask(root, "symbolic-ref", "--quiet", "--short", "HEAD")
        if commit := resolve(root, base):
            source = settings_file.in_commit(root, commit, base)
            if "setup" not in flags and "setup" not in settings_file.read(root, source, diagnostics).nodes:
                flags |= detected_setup(root, commit, diagnostics)
    named = labels.for_branches(
        [(current or "checkout") if name in ("HEAD", "@") else name for name in names]
    )
    plan = {
        # No agent starts and nobody is to be told, so these are cleared.
        **dict.fromkeys(("goal", "agent", "agents", "notify", "questions", "judge", "review")),
        **flags,
        "base": base,
        "overlap": "merge",
        "schedule": "rolling",
        "keep_going": True,
        "limits": {"units": len(names) or 1, "writers": len(names) or 1, "usd": None},
        "units": [
            {"label": label, "branch": name, "changes_tests": allow_test_changes}
            for label, name in zip(named, names, strict=True)
        ],
    }
    checked = check_object(plan, folder, diagnostics, {str(root): source} if source else {})
    if not checked.gates:
        raise diagnostics.fatal(
            None,
            "There are no gates, so nothing would be verified.",
            f"Give one with `--gate CMD`, or commit `gates` in {SETTINGS_FILE} on the base,"
            f" {quoted(base or '')}. Only the base's copy counts. `abreast init` writes that file.",
        )
    return checked
