"""What a person must read or decide reaches them whole, in each view, with a command that works."""

import json
import re
import shlex
import time

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.placeholders import refuse_placeholder
from abreast.plan.model import Base, Limits, Plan, Unit
from abreast.runner.report import blockers_of, report
from abreast.runner.state import events as ev
from abreast.runner.state import ledger, refusals, runs
from abreast.runner.state.reasons import RULES
from abreast.runner.state.records import Attempt, Failure, RepoRecord, RunRecord, RunState, UnitRecord
from abreast.store import open_store
from abreast.text import plain
from abreast.views import run_list
from abreast.views.text import report as text_report
from abreast.views.text import runs as text_runs
from abreast.views.text import terminal as text_terminal
from support.pages import words
from support.repos import wait_until
from support.servers import Server
from support.terminals import on_a_terminal
from support.views import Project, says

QUESTION = "I looked at the rates.\n\n" + "  - One more fact.\n" * 60 + "\nShould tax be rounded per line?"
DETAIL = "It begins here.\n" + "word " * 1000 + "\n" + "Another line.\n" * 6 + "It ends here."
FINDING = {"subject": "s" * 700 + " subject's end", "verdict": "v" * 700 + " verdict's end", "detail": DETAIL}


def state_of(units, phases, *, live=True, **settings):
    """A run of these units, which are `waiting` unless `phases` says otherwise."""
    records = {
        unit.label: UnitRecord(label=unit.label, phase=phases.get(unit.label, "waiting")) for unit in units
    }
    for record in records.values():
        record.failure = Failure("gate", "it is red") if record.phase == "failed" else None
    plan = Plan(goal="", bases=(Base("/r", None, None),), units=tuple(units), **settings)
    return RunState(plan, RunRecord(id="r", folder="", created_at=0), {}, records, live=live)


def writer(label, writes=None, **keys):
    return Unit(**{"label": label, "repo": "/r", "prompt": "Work.", "writes": (writes or label,), **keys})


@pytest.fixture(scope="module")
def asking(tmp_path_factory):
    asks = says("Stopped", "blocked", blocker={"kind": "decision", "claim": QUESTION})
    units = [
        {"label": "tax", "prompt": "Tax.", "writes": ["src/tax.txt"], "script": asks},
        {"label": "audit", "prompt": "Audit.", "script": says("Audited", findings=[FINDING])},
    ]
    return Project(tmp_path_factory.mktemp("asking")).run(units)


def test_a_long_question_is_shown_as_written(asking, visitor):
    quoted = [f"│ {line}".rstrip() for line in QUESTION.splitlines()]
    for text in (asking.ran.stderr, asking.output("status"), asking.output("show", "tax")):
        assert re.findall("│.*", text) == quoted
    assert asking.report["blockers"][0]["question"] == asking.report["units"][0]["question"] == QUESTION
    markdown = MarkdownIt().render(asking.output("report", "--format", "markdown"))
    assert markdown.count("- One more fact.<br>") == 60 and "rounded per line?" in markdown
    client, run = visitor(asking.store), f"/runs/{asking.run_id}"
    for address in (run, f"{run}/units/tax", f"{run}/events", f"{run}/report.html"):
        assert f'prose">{QUESTION}</p>' in client.get(address).text, address


@pytest.mark.full
def test_a_long_question_scrolls_past_above_the_live_table(asking, tmp_path):
    project, script = Project(tmp_path), (asking.folder / "tax.sh").read_text()
    plan = project.plan([{"label": "tax", "prompt": "Tax.", "writes": ["src"], "script": script}])
    with on_a_terminal(project, "run", plan, "--wait") as run:
        run.wait_for("│ Should tax be rounded per line?")
        project.output("resume", "--skip", "tax")
        assert plain(run.finish()).count("One more fact.\n") == 60


def test_a_long_finding_is_shown_whole(asking, visitor):
    client, run = visitor(asking.store), f"/runs/{asking.run_id}"
    texts = [asking.output("status"), asking.output("show", "audit"), client.get(f"{run}/report.md").text]
    texts += [words(client.get(address)) for address in (run, f"{run}/units/audit", f"{run}/report.html")]
    for text in texts:
        assert "subject's end" in text and "verdict's end" in text
        assert text.count("word") >= 1000 and text.count("Another line.") == 6 and "It ends here." in text


def test_what_is_too_long_for_a_report_says_where_the_rest_is(asking):
    whole = report(asking.state())
    findings = [replace(whole.findings[0], detail="x" * 50_000)]
    blockers = [replace(whole.blockers[0], question="Next phase: ready\n" * 50_000 + "Which?")]
    text = text_report.render(replace(whole, findings=findings, blockers=blockers))
    assert "… abreast show audit" in text and "abreast show tax" in text and "│ Which?" in text
    assert len(text) < 100_000 and text.count("\nNext phase") == 1


@pytest.mark.parametrize(
    "command",
    [
        'resume --answer tax="…"',
        "resume --setup CMD",
        *(
            pytest.param(command, marks=pytest.mark.full)
            for command in (
                'resume --answer tax="TEXT"',
                "resume --gate CMD",
                "resume --gate 'BUILD && make test'",
                'revise audit "TEXT"',
                'run -p "TASK"',
                'add -p "TASK"',
                'plan "REQUEST" --agent-command true',
                'message tax "…"',
            )
        ),
    ],
)
def test_a_shown_command_that_is_run_unchanged_is_refused(asking, command):
    before = asking.state()
    done = asking.abreast(*shlex.split(command))
    assert done.returncode == 2 and "is a placeholder. Write " in done.stderr
    assert asking.state() == before


@pytest.mark.parametrize("text", ["Use … for the rest", "TEXT columns", "cmd", "BUILD=1 make", ""])
def test_a_text_that_only_has_such_a_word_in_it_is_taken(text):
    assert refuse_placeholder(text, "your answer") is None


@pytest.mark.parametrize("kind", [{}, {"prompt": None, "run": "make"}, {"prompt": None, "branch": "theirs"}])
@pytest.mark.parametrize("reason", RULES)
def test_each_decision_that_is_offered_can_be_made(kind, reason):
    state = state_of([writer("a", **kind)], {"a": "blocked"}, live=False)
    record = state.units["a"]
    record.failure, record.attempts = (
        Failure(reason, "why"),
        (Attempt(kind="first", folder="", started_at=0),),
    )
    (blocker,) = blockers_of(state)
    assert blocker.command in blocker.commands
    for option in re.findall(r"resume --(answer|retry|accept|skip|verify) ", " ".join(blocker.commands)):
        decision = {"answers": {"a": "Yes"}} if option == "answer" else {option: ("a",)}
        refusals.check(state, ev.Decided(**decision), is_live=False)


def test_a_command_that_is_done_is_not_sent_to_revise():
    state = state_of([writer("a", prompt=None, run="make")], {"a": "done"})
    with pytest.raises(InvalidInput, match="abreast add"):
        refusals.check(state, ev.Decided(retry=("a",)), is_live=False)


@pytest.mark.parametrize(
    ("later", "first", "settings", "reason"),
    [
        (writer("b", needs=("a",)), "working", {}, "for a"),
        (writer("b"), "working", {"schedule": "waves"}, "for its wave, after a"),
        (writer("b"), "working", {"limits": Limits(writers=1)}, "for a free place: limits.writers is 1"),
        (writer("b", "a"), "working", {"overlap": "serialize"}, "for a, whose scope overlaps its own"),
        (writer("b"), "failed", {}, "for your decision on a"),
        (writer("b"), "working", {"live": False}, "until the run is resumed"),
    ],
)
def test_a_waiting_unit_says_what_for(later, first, settings, reason):
    found = report(state_of([writer("a"), later], {"a": first}, **{"schedule": "rolling", **settings}))
    assert f"2. b: · WAITING — {reason}\n" in text_report.render(found)


def test_a_run_that_needs_you_is_on_the_first_page_however_old_it_is(tmp_path, visitor):
    location = str(tmp_path / "store.db")
    with open_store(location) as store:
        for number in range(30):
            state = state_of([writer("tax")], {"tax": "done" if number else "failed"})
            state.run = RunRecord(id=f"run-{number}", folder="", created_at=number, ended_at=number)
            with store.write() as tx:
                ledger.insert(tx, state)
                tx.execute("INSERT INTO run_links VALUES ('', ?, ?, '')", state.run.id, number)
        links = [runs.Link(f"run-{number}", location) for number in range(30)]
        lines = text_runs.needs(run_list.in_need(links, lambda _: store))
    assert [plain(line) for line in lines] == ["Needs you:", "  tax — abreast status run-0"]
    page = visitor(location).get("/")
    assert re.findall(r'id="need-([^"]*)', page.text) == ["run-0"] and 'id="run-run-0"' not in page.text
    assert "needs you: tax" in words(page)


def test_stored_runs_are_found_by_whatever_blocks_them(store):
    causes = {"done": "done", "failed": "failed", "blocked": "blocked", "repository": "waiting"}
    for number, (run_id, phase) in enumerate(causes.items()):
        state = state_of([writer("tax")], {"tax": phase})
        state.run = RunRecord(id=run_id, folder="", created_at=number)
        failure = Failure("gate", "it is red") if run_id == "repository" else None
        state.repos["/r"] = RepoRecord(repo="/r", branch="b", tip="0", failure=failure)
        with store.write() as tx:
            ledger.insert(tx, state)
            tx.execute("INSERT INTO run_links VALUES ('', ?, ?, '')", run_id, number)
    assert runs.possibly_blocked(store) == {"failed", "blocked", "repository"}
    assert [link.run_id for link in runs.links_in(store)] == list(reversed(causes))
    assert runs.links_in(store, "failed") == [runs.Link("failed", "")]


@pytest.mark.full
def test_a_question_stands_out_while_its_run_lives_and_stays_with_its_answer(tmp_path, visitor):
    project = Project(tmp_path)
    asks = says("Stopped", "blocked", blocker={"kind": "decision", "claim": "Which rate?"})
    script = f"if grep -q 'Nine percent'; then echo 9 > src/tax.txt\n{says('Taxed')}else\n{asks}fi"
    plan = project.plan([{"label": "tax", "prompt": "Tax.", "writes": ["src"], "script": script}], goal="Tax")
    with project.started("run", plan, "--wait") as run:
        project.wait_for("tax", "blocked")
        client, home = visitor(project.store), f"/runs/{project.state().run.id}"
        assert "Tax needs you: tax shop still running" in words(client.get("/"))
        assert "\nNeeds you:\n  tax — abreast status " in project.output("runs")
        project.output("resume", "--answer", "tax=Nine percent")
        assert run.wait() == 0
    assert "needs you" not in words(client.get("/")) and '<rect class="fix"' not in client.get(home).text
    page = words(client.get(f"{home}/units/tax"))
    assert "It asked Which rate? You answered Nine percent" in page and "2. After your answer" in page
    assert "It asked:\n  Which rate?\n\nYou answered:\n  Nine percent" in project.output("show", "tax")

    project.output("land")
    for address in ("/", home, f"{home}/report.html"):
        assert re.search(r'class="badge (\w+)', client.get(address).text)[1] == "landed", address
    assert "**Landed**" in client.get(f"{home}/report.md").text


@pytest.mark.full
def test_a_killed_runner_leaves_its_units_interrupted_with_the_time_so_far(tmp_path, visitor):
    project = Project(tmp_path)
    plan = project.plan([{"label": "slow", "run": '[ -e "$CUES/go" ] || sleep 600', "writes": ["src"]}])
    with project.started("run", plan) as run:
        project.wait_for("slow", "working")
        sign, since = runs.heartbeat_file(project.state().run), time.time()
        wait_until(lambda: sign.exists() and sign.stat().st_mtime > since + 2)
        run.kill()
    wait_until(lambda: not project.state().live)

    def elapsed():
        return json.loads(project.output("runs", "--json"))["runs"][0]["elapsed_ms"]

    so_far, client, home = elapsed(), visitor(project.store), f"/runs/{project.state().run.id}"
    assert so_far >= 2000 and elapsed() == so_far
    assert "slow: ‖ INTERRUPTED" in project.output("status")
    for address in (home, f"{home}/units/slow", f"{home}/report.md"):
        page = words(client.get(address))
        assert "interrupted" in page.partition("slow")[2] and "waiting" not in page, address
    assert re.search(r"1 attempt ([2-9]|\d\d)s", words(client.get(f"{home}/units/slow")))

    project.release("go")
    resumed = time.time()
    project.abreast("resume")
    assert so_far < elapsed() < so_far + 1000 * (time.time() - resumed)


@pytest.mark.full
def test_a_joined_agent_that_is_killed_is_on_top_with_its_signal(tmp_path, visitor):
    project = Project(tmp_path)
    script = 'touch "$CUES/joined"; until [ -e "$CUES/die" ]; do sleep 0.05; done; kill -9 $$'
    with project.started("join", "ann", "--", "sh", "-c", script) as joined:
        project.cued("joined")
        project.run([{"label": f"unit-{number}", "run": "true"} for number in range(21)], gates=[])
        project.release("die")
        assert joined.wait() == 137
    assert "Post-mortems ann ended: killed by SIGKILL" in words(visitor(project.store).get("/bus"))
    assert re.match(r"ann .*\n +Cause of death +killed by SIGKILL", project.output("postmortem"))


@pytest.mark.full
def test_a_browser_never_gets_raw_json(asking):
    with Server(asking.store) as server:
        assert asking.run_id in words(server.http.get("/runs"))
        lost = server.http.get(f"/runs/{asking.run_id}/units", headers={"Accept": "text/html,*/*"})
        assert lost.status_code == 404 and "<p>Nothing is here." in lost.text
        assert server.http.get("/nope").json()["error"]["code"] == "NO_MATCH"


@pytest.mark.parametrize("command", ["resume --retry tax", "open tax", "pick tax 2", "pr --sync"])
def test_a_command_stays_on_one_row_of_a_narrow_terminal(command, monkeypatch):
    monkeypatch.setattr(text_terminal, "is_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    for width in range(20, 40):
        assert f"abreast {command}" in text_terminal.folded(f"{'x' * width} abreast {command}")
