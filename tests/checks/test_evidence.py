import pytest

from abreast.agents.result import Evidence
from abreast.runner.checks.evidence import claim_for, missing

GATE = "pytest -k 'a or b'"


@pytest.mark.parametrize(
    "pasted",
    [
        GATE,
        '  pytest   -k "a or b" ',
        f"cd '/my work/unit-1' && {GATE}",
        f"(cd web; {GATE})",
        f"pushd web && {GATE} && popd",
        f"{GATE} 2>&1 | tail -1",
        f"{GATE} | tee log | tail -n 5; echo exit=$?",
        f"source .venv/bin/activate && {GATE}",
        f'/bin/bash -lc "{GATE}"',
        f"`$ {GATE}`",
        f"(cd web && {GATE}) 2>&1 | tail -1",
        f"time -p {GATE} |& tail -1",
        f'bash -c "{GATE}" | tail -1',
    ],
)
def test_the_same_command_in_other_words(pasted):
    evidence = [Evidence(pasted, "3 passed")]
    assert missing(evidence, [GATE]) == []
    assert claim_for(evidence, GATE) == "3 passed"


@pytest.mark.parametrize(
    "pasted",
    ["pytest", f"{GATE} tests/one.py", f"echo {GATE}", f"{GATE} || true", f"{GATE} | grep passed", ""],
)
def test_another_command_is_no_evidence(pasted):
    evidence = [Evidence(pasted, "3 passed")]
    assert missing(evidence, [GATE, GATE]) == [GATE]
    assert claim_for(evidence, GATE) is None


@pytest.mark.parametrize(
    ("gate", "pasted", "counts"),
    [
        ("sh test.sh", "sh -e test.sh", True),
        ("sh -eu test.sh", "./test.sh", True),
        ("./test.sh", "timeout 60 /bin/bash test.sh", True),
        ("python3 -m pytest", "env CI=1 .venv/bin/pytest -q --tb=short", True),
        ("pytest tests", "uv run --frozen python -m pytest -x tests", True),
        ("make lint && make test", "make -s lint && time make -j2 test", True),
        ("sh test.sh", "sh -e other.sh", False),
        ("sh api/test.sh", "sh web/test.sh", False),
        ("pytest", "pytest -k fast", False),
        ("ruff format --check", "ruff format", False),
        ("DB=postgres pytest", "DB=sqlite pytest", False),
    ],
)
def test_another_launcher_or_more_options_are_the_same_command(gate, pasted, counts):
    assert missing([Evidence(pasted, "ok")], [gate]) == ([] if counts else [gate])


def test_an_empty_line_will_do_unless_the_command_always_prints():
    commands = ["true", "test -f a", "sh check.sh", "pytest >/dev/null", "python -m pytest -q"]
    assert missing([Evidence(command, "") for command in commands], commands) == ["python -m pytest -q"]
    assert missing([], ["true"]) == ["true"]


def test_one_folder_says_nothing_of_another():
    gates = ["cd web && npm test", "cd api && npm test"]
    assert missing([Evidence("cd /work/unit-1/web/ && npm test", "ok")], gates) == gates[1:]


def test_the_steps_of_a_gate_may_be_run_one_by_one():
    evidence = [Evidence("ruff check", "clean"), Evidence("mypy", "1 error"), Evidence("mypy", "no issues")]
    assert claim_for(evidence, "ruff check && mypy") == claim_for(evidence, "mypy") == "no issues"
    assert claim_for(evidence[1:], "ruff check && mypy") is None
