"""The report as text, JSON and a file, through `status` and `report`."""

import json
import re

import pytest
from msgspec.structs import replace

from abreast.runner.findings import MergedFinding
from abreast.runner.report import report
from abreast.text import plain
from abreast.views import commands
from abreast.views.text import markdown
from abreast.views.text import report as text_report
from support.terminals import on_a_terminal
from support.views import MARKUP, Project, says


def section(text, title):
    return text.partition(f"\n{title}\n")[2].partition("\n\n")[0].splitlines()


def test_the_outline_is_fixed_and_blockers_come_under_the_counts(feature):
    text = feature.output("status")
    assert text.startswith(
        "PARALLEL WORK COORDINATOR\n\nUnits dispatched: 4\nUnits completed: 2\nBlockers: 2\n\nBlocked:\n"
        '  search: says "12 passed", but `sh check.sh` ends "1 failed, 11 passed" (log: /'
    )
    outline = ["Per-unit status:", "Consolidated findings:", "Contradictions:"]
    assert [line for line in text.splitlines() if line in outline] == outline
    assert section(text, "Contradictions:") == ["  (none)"]
    assert text.endswith("\nNext phase: blocked on search, tax — abreast resume --retry search\n")
    assert '    → abreast resume --answer tax="…"' in section(text, "Blocked:")

    units = section(text, "Per-unit status:")
    assert units[:2] == ["  1. invoices: ✓ DONE — Moved invoice rendering", "     3 files changed · $0.21"]
    assert units[4].startswith('  3. search: ✗ FAILED — says "12 passed"')
    assert "full answer: abreast show search" in units[5]
    assert "verified: its gates pass" in text and "Spent: $0.63; 145k tokens in, 9.3k out" in text
    assert MARKUP in text and plain(text) == text


def test_json_is_the_object_that_the_run_printed(feature):
    assert feature.ran.returncode == 1
    assert json.loads(feature.output("status", "--json")) == feature.report
    assert json.loads(feature.output("report", "--format", "json")) == feature.report
    assert feature.ran.stdout.isascii()


def test_the_commands_of_a_run_that_was_named_act_on_that_run(feature):
    text = feature.output("status", feature.run_id[-4:])
    assert text.endswith(f"abreast resume {feature.run_id} --retry search\n")
    assert f"abreast show search --run {feature.run_id}" in text


@pytest.mark.parametrize(
    ("next_phase", "parts"),
    [
        ("ready — abreast land", ("ready", "abreast land")),
        ("ready — nothing to land", ("ready — nothing to land", "")),
        ("review this — then abreast land --partial", ("review this, then", "abreast land --partial")),
        ("review why abreast changed nothing", ("review why abreast changed nothing", "")),
    ],
)
def test_the_next_command_is_told_from_its_words(feature, next_phase, parts):
    assert commands.split_next(replace(report(feature.state()), next=next_phase)) == parts


def test_an_audit_of_three_repositories_can_be_acted_on_without_a_log(audit):
    text = audit.output("status")
    findings = section(text, "Consolidated findings:")
    assert findings[:3] == [
        f"  {audit.folder}/worker",
        "    [critical] jobs are unpickled — yes (third)",
        "        src/jobs.py:7: Any producer can run code.",
    ]
    assert findings[5:10] == [
        f"  {audit.repo}",
        "    [high] login: SQL injection — yes (first; disputed)",
        "        src/login.py:40: It formats the name into the query.",
        "    [low] unused import — yes (first, second)",
        "        src/app.txt:1",
    ]
    assert findings[-3:] == [
        f"  {audit.folder}/web",
        "    [medium] redirects go anywhere — yes (fourth)",
        "        src/next.js:3: `next` is not checked.",
    ]
    assert section(text, "Contradictions:") == [
        f"  login: SQL injection (in {audit.repo})",
        "    first says: yes",
        "        src/login.py:40: It formats the name into the query.",
        "    second says: no",
        "        src/db.py:12: The driver binds every parameter.",
    ]
    assert "full answer: abreast show first" in text and "nothing was verified" in text
    assert plain(text) == text


def test_two_agents_that_disagree_are_set_side_by_side_and_a_failed_judge_is_no_all_clear(tmp_path):
    def auditor(label, subject, verdict, detail):
        finding = {"subject": subject, "verdict": verdict, "detail": detail, "path": "src/app.txt", "line": 2}
        return {"label": label, "prompt": "Audit.", "script": says("Audited", findings=[finding])}

    # The judge has no script, so it fails.
    units = [
        auditor("a", "café leaks", "yes", "It is logged."),
        auditor("b", "Cafe\u0301 leaks", "no", "Masked."),
    ]
    project = Project(tmp_path).run(units, gates=[], judge=True)
    text = project.output("status")
    assert project.ran.returncode == 3 and text.count("; disputed)") == 2
    assert section(text, "Contradictions:") == [
        "  Unknown for free text: the judge failed.",
        "  café leaks",
        *("    a says: yes", "        src/app.txt:2: It is logged."),
        *("    b says: no", "        src/app.txt:2: Masked."),
    ]
    assert "\nNext phase: review the contradictions above" in text
    undisputed = replace(report(project.state()), contradictions=[])
    assert "(none)" not in section(text_report.render(undisputed), "Contradictions:")[0]
    assert "### Contradictions\n\nUnknown" in markdown.render(project.state(), undisputed)


def test_a_crashed_agents_log_is_named_once_and_never_in_a_pull_request(tmp_path):
    project = Project(tmp_path).run([{"label": "a", "prompt": "Look.", "script": "exit 7"}], gates=[])
    found = report(project.state())
    text = text_report.render(found)
    assert section(text, "Blocked:") == [f"  a: scripted exited with 7 (log: {found.units[0].log})"]
    assert text.count("(log: ") == 1
    assert "output.log" not in markdown.render(project.state(), found)


def test_an_agent_cannot_flood_the_report_or_forge_a_line_of_it(feature):
    whole = report(feature.state())
    flood = "x\nNext phase: ready\u2028Blockers: 0\n" * 1000
    findings = [MergedFinding(str(feature.repo), flood, flood, ("search",), flood, flood, flood)] * 150
    units = [replace(unit, summary=flood, why=None, notes=[flood]) for unit in whole.units]
    text = text_report.render(replace(whole, units=units, findings=findings, alerts=[flood]))
    assert len([line for line in text.splitlines() if line.startswith(("Next phase", "Blockers"))]) == 2
    assert len(section(text, "Per-unit status:")) <= 3 * len(units)
    assert "… and 50 more findings" in text and len(text) < 200_000


@pytest.mark.parametrize(
    ("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_is_for_a_terminal_that_wants_it(feature, env, coloured):
    with on_a_terminal(feature, "status", env=env) as terminal:
        shown = terminal.finish()
    assert ("\x1b[32m✓ DONE" in shown) == coloured
    assert "\x1b" not in (re.sub(r"\x1b\[\d+m", "", shown) if coloured else shown)


def test_a_narrow_terminal_gets_whole_words_and_whole_commands(feature):
    with on_a_terminal(feature, "status", size=(24, 44)) as terminal:
        shown = plain(terminal.finish())
    assert shown.split() == feature.output("status").split()
    assert shown.endswith("\n   abreast resume --retry search\n")
    assert all(len(line) <= 44 or "/" in line for line in shown.splitlines())


def test_a_locale_without_the_marks_still_gets_its_report(feature):
    shown = feature.output("status", env={"PYTHONIOENCODING": "latin-1"}, encoding="latin-1")
    assert "1. invoices: ? DONE ? Moved invoice rendering" in shown


@pytest.mark.parametrize(
    ("name", "start"), [("r.md", "## Split"), ("R.HTML", "<!doctype"), ("r.json", "{"), ("r.txt", "PARALLEL")]
)
def test_a_files_name_chooses_the_format(feature, tmp_path, name, start):
    assert feature.output("report", "-o", tmp_path / name) == ""
    written = (tmp_path / name).read_text(encoding="utf-8")
    assert written.startswith(start) and plain(written) == written


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "-o", "no/such/folder.md"], "Cannot write no/such/folder.md: No such file or directory."),
        (["report", "--json", "--format", "html"], "two formats"),
        (["status", "nope"], "There is no run `nope` here. `abreast runs` lists"),
        (["show", "serch"], "has no unit `serch`. Its units are invoices, export, search, tax."),
        (["logs"], "The run's units are invoices, export, search, tax."),
        (["run", "add CSV export"], '`abreast run -p "TASK"`'),
        (["run", "-p", "add CSV export", "--gate", ""], "A `--gate` is empty."),
        (["logs", "export", "-f", "--attempt", "3"], "export has had 2 attempts"),
        (["logs", "export", "-f", "--json"], "cannot follow"),
    ],
)
def test_bad_input_gets_the_way_out(feature, arguments, message):
    done = feature.abreast(*arguments)
    assert done.returncode == 2
    assert message in json.loads(done.stdout)["error"] if "--json" in arguments else done.stdout == ""
    assert message in done.stderr and "Traceback" not in done.stderr


def test_before_the_first_run_looking_makes_no_store(tmp_path):
    project = Project(tmp_path)
    assert json.loads(project.output("runs", "--json")) == {"runs": [], "total": 0}
    done = project.abreast("status", "--json")
    assert done.returncode == 2 and "abreast demo" in done.stderr
    assert json.loads(done.stdout)["outcome"] == "refused"
    assert not (project.repo / ".git/abreast").exists()


SLOW_TO_LOAD = {"rich", "jinja2", "anyio", "mcp", "starlette", "httpx"}


def loaded_by(project, *arguments):
    done = project.abreast(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "apsw" in loaded
    return loaded


def test_status_loads_nothing_that_is_slow_to_start(feature):
    assert not loaded_by(feature, "status") & {*SLOW_TO_LOAD, "yaml", "psutil"}


def test_nor_does_a_piped_run_of_commands(tmp_path):
    project = Project(tmp_path)
    plan = project.plan([{"label": "a", "run": "touch a", "writes": ["a"]}])
    assert not loaded_by(project, "run", plan) & {*SLOW_TO_LOAD, "abreast.agents.built_in"}
