from abreast.agents.result import Finding
from abreast.runner.findings import Contradiction, MergedFinding, Side, reconcile, unanswered


def test_findings_that_agree_merge_and_lose_nothing():
    reports = [
        ("a", "api", [Finding("Login: SQL  injection", "Yes", "in the query")]),
        ("b", "api", [Finding("login:sql injection", "yes ", "in the query", "low", "login.py", 4)]),
        ("c", "api", [Finding("LOGIN: SQL injection", "YES", "in the sort", "High", "sort.py", 9)]),
        ("c", "api", [Finding("login: SQL injection", "yes", path="login.py", line=70)]),
    ]
    detail = "in the query\nin the sort (sort.py:9)\nalso login.py:70"
    merged = MergedFinding(
        "api", "Login: SQL  injection", "Yes", ("a", "b", "c"), detail, "High", "login.py", 4
    )
    assert reconcile(reports) == ([merged], [])


def test_a_contradiction_shows_every_side_and_the_majority_settles_nothing():
    yes, no = Finding("leak", "yes", "see here", path="a.py", line=1), Finding("Leak", "no")
    findings, contradictions = reconcile([("a", "api", [yes]), ("b", "api", [no]), ("c", "api", [no])])
    assert [(finding.verdict, finding.units) for finding in findings] == [("yes", ("a",)), ("no", ("b", "c"))]
    sides = (Side("a", "yes", "see here", "a.py", 1), Side("b", "no"), Side("c", "no"))
    assert contradictions == [Contradiction("leak", sides, "api")]


def test_two_repositories_neither_merge_nor_contradict():
    verdicts = {"api": "yes", "web": "no", "app": "no"}
    findings, contradictions = reconcile([(repo, repo, [Finding("leak", v)]) for repo, v in verdicts.items()])
    assert ({finding.repo: finding.verdict for finding in findings}, contradictions) == (verdicts, [])


def test_the_most_severe_come_first():
    severities = [None, "odd", "low", "Critical", "medium", "high"]
    findings, _ = reconcile([("a", "api", [Finding(str(s), "yes", severity=s) for s in severities])])
    assert [finding.severity for finding in findings] == ["Critical", "high", "medium", "low", "odd", None]


def test_a_question_needs_a_verdict():
    findings = [Finding("is it  SAFE?", "no"), Finding("Is it fast?", " ")]
    assert unanswered(["Is it safe?", "Is it fast?", "Is it small?"], findings) == [
        "Is it fast?",
        "Is it small?",
    ]
