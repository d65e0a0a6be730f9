"""Which additions to a file of tests leave its old tests as they were."""

import pytest

from abreast.protect.lines import only_adds_tests

PYTHON = """\
from calc import add
<top>
@pytest.mark.parametrize(
    "n",
    [
        1,
<row>
    ],
)
<decorator>
def test_add(n):
<body>
    assert add(n, 0) == pytest.approx(
        n,
<argument>
    )

class TestMore:
    def test_one(self):
        assert add(0, 1)
<method>
<end>
"""
NODE = """\
const { add } = require("./calc");
describe("add", () => {
<group>
  it("adds", () => {
<callback>
    assert.ok(add(0, 1));
  });
<last>
});
"""


def judged(place, text):
    lines = (PYTHON if f"<{place}>" in PYTHON else NODE).splitlines()
    old, new = (
        "\n".join(added if line == f"<{place}>" else "" if line.startswith("<") else line for line in lines)
        for added in ("", text)
    )
    return only_adds_tests(old.encode(), new.encode())


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("top", "import math\nLIMIT = 3\ndef helper():\n    return 1"),
        ("top", '@pytest.mark.parametrize(\n    "n",\n    [2],\n)\ndef test_new(n):\n    assert n'),
        ("row", "        2,"),
        ("method", "    def test_two(self):\n        assert add(0, 2)"),
        ("end", "# Zero\nasync def test_zero():\n    assert not add(0, 0)"),
        ("group", '  it("is first", () => {\n    assert.ok(1);\n  });'),
        ("last", '  it("is last", () => {\n    assert.ok(1);\n  });'),
    ],
)
def test_whole_tests_helpers_and_rows_are_plain_additions(place, text):
    assert judged(place, text)


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("top", "pytestmark = pytest.mark.slow"),
        ("top", "@pytest.mark.slow"),
        ("top", "@pytest.fixture(autouse=True)\ndef patched():\n    pass"),
        ("decorator", "@pytest.mark.slow"),
        ("decorator", "def test_takes_the_decorator(n):\n    pass"),
        ("body", "    return"),
        ("argument", "        abs=100,"),
        ("body", "    pass\ndef unused():"),
        ("method", "    def setUp(self):\n        pass"),
        ("end", "def test_add():\n    pass"),
        ("end", "def add(a, b):\n    return a + b"),
        ("end", "del test_add"),
        ("group", "  return;"),
        ("group", "  beforeEach(() => {});"),
        ("callback", "    return;"),
        ("last", '  it.only("is alone", () => {});'),
    ],
)
def test_anything_else_may_weaken_an_old_test(place, text):
    assert not judged(place, text)
