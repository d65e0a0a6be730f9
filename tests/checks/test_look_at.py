"""What a reviewer is shown of a change that passed."""

import pytest

from abreast.runner.checks.look_at import look_at
from abreast.runner.checks.marks import marks_in
from support.changes import base_and_work

TESTS = "def test_a():\n    assert 1\n\ndef test_b():\n    assert 2\n"
RUST = """fn add() {}
#[cfg(test)]
mod tests {
    #[test]
    fn adds() {}
    #[test] fn subtracts() {}
}
"""


@pytest.fixture
def listed(tmp_path):
    def lines(before, after, patterns=None):
        return look_at(tmp_path, *base_and_work(tmp_path, before, after), patterns, ["sh check.sh"])

    return lines


def test_each_way_to_make_a_gate_easier_is_listed(listed):
    before = {"check.sh": "pytest\nmypy\n", "test_a.py": TESTS, "test_b.py": TESTS, "src/lib.rs": RUST}
    after = {
        "check.sh": "pytest\n",
        "test_a.py": "@pytest.mark.xfail(reason='later')\n" + TESTS,
        "test_b.py": None,
        "src/lib.rs": RUST.replace("#[test] fn", "// #[test] fn").replace("fn adds", "#[ignore] fn adds"),
        "app.py": "import os\nx: int = ''  # type: ignore[assignment]\n",
    }
    assert listed(before, after) == (
        "Protected files changed: test_b.py (deleted), check.sh (1 line changed or removed),"
        " test_a.py (only added to)",
        "Tests removed or renamed: test_a (test_b.py), test_b (test_b.py), subtracts (src/lib.rs)",
        "Tests skipped or expected to fail: @pytest.mark.xfail on test_a (test_a.py:1),"
        " #[ignore] on adds (src/lib.rs:5)",
        "New suppressions: # type: ignore[assignment] (app.py:2)",
    )


def test_what_was_moved_or_reformatted_is_not_new(listed):
    skipped = "it.skip('adds', () => {})\n"
    before = {
        "a.py": "import os  # noqa: F401\nf(a, b)  # type: ignore\ndef test_connection(): ...\n",
        "a.js": skipped,
        "old.rs": RUST,
    }
    after = {
        "a.py": "f(\n    a,\n    b,\n)  #type:ignore\n",
        "b.py": "if x:\n    import os  # noqa: F401\n",
        "a.js": '\n  it.skip(\n    "adds",\n    () => {},\n  );\n',
        "old.rs": None,
        "new.rs": RUST,
        "test_new.py": TESTS,
        "notes.md": "Never write `# noqa`.",
    }
    assert listed(before, after) == ()


def test_a_mark_that_went_does_not_hide_one_that_came(listed):
    skip = "@pytest.mark.skip\n"
    before = {"test_a.py": skip + TESTS, "a.py": "import a  # noqa\n"}
    after = {"test_a.py": TESTS.replace("def test_b", skip + "def test_b"), "a.py": "", "b.py": "b  # noqa\n"}
    assert listed(before, after, patterns=[]) == (
        "Tests skipped or expected to fail: @pytest.mark.skip on test_b (test_a.py:4)",
        "New suppressions: # noqa (b.py:1)",
    )


def test_huge_and_binary_changes_give_a_few_short_lines(listed):
    after = {
        "a.py": "x  # noqa " * 50_000,
        "big.js": "x" * 2**21,
        "b.c": "\0// NOLINT",
        "tests/\x1b[2J\n": "\0",
    }
    protected, suppressions, unread = listed({"tests/\x1b[2J\n": "\0\1"}, after)
    assert protected == "Protected files changed: tests/"
    assert suppressions.endswith("and 49,995 more") and len(suppressions) < 1000
    assert unread == "Too large to search for skips and suppressions: big.js"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def test_x(self):\n    self.skipTest('no')  # pylint: disable=all"),
        ("a.ts", "// @ts-ignore\ntest.skip(`test_x`, () => {})"),
        ("a.jsx", "/* eslint-disable no-undef */\nxit('test_x', () => {})"),
        ("a.go", "func Test_x(t *testing.T) { //nolint:errcheck\n\tt.Skip()\n}"),
        ("a.rs", '#[allow(dead_code)]\n#[tokio::test]\n#[ignore = "slow"]\nasync fn test_x() {}'),
        ("A.java", '@SuppressWarnings("all")\n@Test\n@Disabled("slow")\nvoid test_x() {}'),
        ("A.cs", '#pragma warning disable CS1\n[Fact(Skip = "slow")]\npublic async Task Test_x() {}'),
        ("a.rb", "it 'test_x' do # rubocop:disable all\r\n  skip\r\nend"),
        ("A.php", "// @phpstan-ignore-line\npublic function test_x() { $this->markTestSkipped(); }"),
        ("a.cc", "TEST(Suite, DISABLED_test_x) {}  // NOLINT"),
        ("a.bats", '# shellcheck disable=SC1\n@test "test_x" {\n  skip\n}'),
    ],
)
def test_marks_of_each_language(path, text):
    (test,), (skip,), (_,) = marks_in(path, text)
    assert test.text.lower() == skip.subject.lower() == "test_x"
