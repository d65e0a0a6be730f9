"""Runs whose diffs hold what a review page must get right."""

import json
import shutil

from support.repos import make_repo
from support.views import HOSTILE, PROJECT, Project, says

_STEPS = "".join(f"def step_{n}(total):\n    return total + {n}\n\n\n" for n in range(12))
TAX = f'''"""Sales tax.

It is rounded for each invoice, if at all.
"""

from decimal import Decimal

RATE = Decimal("0.07")


def tax(total, region="eu"):
    # Nothing is due on a refund.
    return round(total * RATE, 2) if total > 0 else 0


{_STEPS}def last():
    return None
'''
_TEST = "def test_rate():\n    assert tax(100) == 7\n"
LONG = " ".join(f"word{n}" for n in range(800))
BEFORE = {
    **PROJECT,
    "src/billing/tax.py": TAX,
    "src/ends.txt": "one\ntwo\n",
    "src/long.txt": f"{LONG} old\n",
    "src/place": "the file that was here\n",
    "src/folder/inner.txt": "the folder that was here\n",
    "tests/test_tax.py": f"{_TEST}\n\ndef test_rounding():\n    assert tax(1) == 0.07\n",
}
AFTER = {
    "src/app.txt": PROJECT["src/app.txt"],
    "src/moved.txt": PROJECT["src/old.txt"],
    "src/billing/tax.py": TAX.replace('"eu"', '"uk"')
    .replace("RATE, 2) if total > 0 else 0", "RATE, 4) if total > 0 else 0  # type: ignore")
    .replace("return None", "print('done')\n    return True"),
    "src/ends.txt": "one\r\ntwo\r\n",
    "src/long.txt": f"{LONG} the-very-end\n",
    "src/place/inside.txt": "inside the new folder\n",
    "src/folder": "a new plain file\n",
    "src/<b>\x1b.html": f"{HOSTILE}\n",
    "tests/test_tax.py": _TEST,
}


def review_run(folder):
    """`odd` makes each kind of change, and `many` changes a line in each of 60 files."""
    lines = "".join(f"{n}\n" for n in range(1, 41))
    project = Project(folder, BEFORE | {f"many/{n:02}.txt": lines for n in range(1, 61)})
    after = make_repo(project.folder / "after", AFTER)
    shutil.rmtree(after / ".git")
    odd = 'rm -r src tests; cp -r "$CUES/after/." .; ln -s ../check.sh src/link\n'
    units = [
        {"label": "odd", "prompt": "Change.", "writes": ["src", "tests"], "script": odd + says("Changed")},
        {"label": "many", "run": "sed -i s/^20$/twenty/ many/*", "writes": ["many"]},
    ]
    return project.run(units, goal="Round the tax")


def contest_run(folder):
    """Two candidates round the tax, and a sibling adds lines above them. A reviewer reads them all."""
    findings = [
        {"subject": "a vague name", "severity": "low", "path": "./src/tax.py", "line": 40},
        {"subject": f"it rounds twice {HOSTILE}", "severity": "medium", "path": "src/tax.py", "line": 13},
        {"subject": "nothing is documented", "severity": "low", "line": -3},
    ]
    findings = [{"verdict": "yes", "detail": "Once is enough.\nSee the ledger.", **each} for each in findings]
    review = json.dumps({"status": "done", "summary": "Read it", "findings": findings})
    (folder / "review.json").write_text(review)
    project = Project(folder, {**PROJECT, "src/tax.py": TAX})
    for number, digits in ((1, 3), (2, 4)):
        edit = f"sed -i 's/RATE, 2/RATE, {digits}/' src/tax.py; echo same > src/both.txt\n"
        (folder / f"tax.{number}.sh").write_text(edit + says("Rounded"))
    units = [
        {"label": "tax", "prompt": "Round.", "writes": ["src"], "best_of": 2},
        {"label": "licence", "run": "sed -i '1i # A\\n# B' src/tax.py", "writes": ["src"], "needs": ["tax"]},
    ]
    units[1]["review"] = False
    agents = {
        "scripted": {"command": 'sh "$CUES/$ABREAST_UNIT.sh"'},
        "critic": {"command": 'cp "$CUES/review.json" "$ABREAST_RESULT"'},
    }
    return project.run(units, goal="Round the tax", agents=agents, review={"agent": "critic"})
