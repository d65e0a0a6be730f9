"""One file's patch as rows, and the notes on a diff, from real commits."""

import random
import re
from html import unescape

import pytest

from abreast.agents.result import Finding
from abreast.git import reverting
from abreast.runner.state.records import Changeset, Review
from abreast.views.changes import Change, against
from abreast.views.diff import Diff, diff
from abreast.views.review import colours, findings, notes, rows, search
from abreast.views.review.within_line import Comparer
from support.repos import git, make_repo


def commit(repo, files):
    """None deletes a file."""
    for path, text in files.items():
        if text is None:
            git(repo, "rm", "-q", path)
        else:
            (repo / path).parent.mkdir(parents=True, exist_ok=True)
            (repo / path).write_bytes(text.encode())
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More")
    return git(repo, "rev-parse", "HEAD")


@pytest.fixture
def diff_of(tmp_path):
    def made(before, after):
        repo = make_repo(tmp_path / "repo", before)
        return Diff(Change(str(repo), git(repo, "rev-parse", "HEAD"), commit(repo, after)))

    return made


def part_of(diff, path, **extent):
    return rows.of(diff, next(file for file in diff.files() if file.path == path), rows.Extent(**extent))


def text_of(row):
    return unescape(re.sub("<[^>]*>", "", str(row.code)))


def all_rows(part):
    return [row for block in part.blocks for row in block.rows]


def numbered(count):
    return "".join(f"line {n}\n" for n in range(1, count + 1))


@pytest.mark.parametrize("is_saved", [True, False])
def test_text_shows_though_git_calls_it_binary(diff_of, is_saved):
    after = {
        "app.lock": "two\n",
        "run.sh": "ls # \0\nrm x\n",
        "image": "\0\1" * 9,
        "big.lock": "x" * 9_000_000,
    }
    change = diff_of({".gitattributes": "*.lock -diff\n", "app.lock": "one\n"}, after).change
    with diff(change if is_saved else change._replace(commit=None, worktree=change.repo)) as found:
        shown = {path: list(map(text_of, all_rows(part_of(found, path)))) for path in after}
        assert part_of(found, "image").tags == ["binary, or too large to show"]
        whole = b"".join(part.read() for part in found.parts_to_read())
    assert re.findall(rb"(?m)^diff --git a/(\S+)", whole) == [b"app.lock", b"big.lock", b"image", b"run.sh"]
    assert b"-one\n+two\n" in whole and b"+rm x\n" in whole and whole.count(b"Binary files") == 2
    assert shown == {
        "app.lock": ["one", "two"],
        "run.sh": ["ls # \\x00", "rm x"],
        "image": [],
        "big.lock": [],
    }


def test_the_rows_of_whole_files_give_back_both_sides(diff_of):
    chance = random.Random(19)
    pieces = [
        "def f(x):",
        " ",
        "\t",
        '"""',
        "<b>",
        "&amp;",
        "# é",
        "'",
        "++ b/x",
        "-- a",
        "@@ -1 +1 @@",
        "\\",
    ]

    def line():
        return "".join(chance.choices(pieces, k=chance.randrange(5)))

    before = {f"{n}.py": [line() for _ in range(30)] for n in range(8)}
    after = {
        path: [
            new for old in lines for new in chance.choice([[old], [old], [], [old + line()], [line(), old]])
        ]
        for path, lines in before.items()
    }
    diff = diff_of(
        *({path: "\n".join([*lines, ""]) for path, lines in side.items()} for side in (before, after))
    )
    for path in before:
        found = all_rows(part_of(diff, path, whole=True))
        assert [(row.old, text_of(row)) for row in found if row.old] == list(enumerate(before[path], 1))
        assert [(row.new, text_of(row)) for row in found if row.new] == list(enumerate(after[path], 1))


def test_gaps_and_rows_account_for_every_line_above_the_last_change(diff_of):
    text = numbered(3000)
    diff = diff_of({"a": text}, {"a": text.replace("line 900\n", "x\n").replace("line 2000\n", "y\n")})
    blocks = part_of(diff, "a").blocks
    lines = [n for block in blocks[:-1] for n in block.lines or (row.new for row in block.rows if row.new)]
    assert lines == list(range(1, 2004))
    later = part_of(diff, "a", is_open=True, whole=True, line=2500)
    assert later.number == 2 and ("new", 2500) in later.lines()


def test_a_line_inside_a_string_that_began_out_of_sight_is_coloured_as_one(diff_of):
    text = f'WORDS = """\n{numbered(40)}"""\n'
    diff = diff_of({"a.py": text}, {"a.py": text.replace("line 30\n", "import this\n")})
    [added] = [row for row in all_rows(part_of(diff, "a.py")) if row.kind == "added"]
    assert added.code == '<span class="syntax-string">import this</span>'


def test_colours_stop_when_their_time_is_up_and_come_back():
    [spans] = colours.of("a.py", [["x = 1"] * 50_000], seconds=0.01)
    assert spans[-1] == []
    assert colours.of("a.py", [["pass"]], seconds=5) == [[[(0, 4, "keyword")]]]


@pytest.mark.parametrize(
    ("removed", "added", "marked"),
    [
        (["round(total, 2)"], ["round(total, 4)"], [("2", "4")]),
        (["a = price * count"], ["a = prices * count"], [("price", "prices")]),
        (["return tax(total)"], ["# Why not.", "return tax(total, region)"], [("", ", region")]),
        (["import os"], ["class Basket:"], []),
    ],
)
def test_what_changed_within_a_line(removed, added, marked):
    def cut(text, ranges):
        return "".join(text[start:end] for start, end in ranges)

    pairs = Comparer().pairs(removed, added)
    assert [(cut(removed[old], gone), cut(added[new], come)) for old, new, (gone, come) in pairs] == marked


def test_line_ends_show_only_where_they_differ(diff_of):
    before = {"all": "a\r\nb\r\n", "to-lf": "a\r\n", "last": "a\n"}
    diff = diff_of(before, {"all": "a\r\nc\r\n", "to-lf": "a\n", "last": "a"})
    shown = {path: list(map(text_of, all_rows(part_of(diff, path)))) for path in before}
    assert shown == {"all": ["a", "b", "c"], "to-lf": [r"a\r", "a"], "last": ["a", "ano line end"]}
    assert part_of(diff, "to-lf").tags == ["CRLF → LF"]


def test_a_file_that_moves_into_a_folder_of_its_name_shows_alone(diff_of):
    text = numbered(20)
    diff = diff_of({"a": text}, {"a": None, "a/moved": f"{text}more\n", "a/other": "other\n"})
    assert [text_of(row) for row in all_rows(part_of(diff, "a/moved")) if row.kind != "same"] == ["more"]


def test_a_suppression_that_only_moved_is_not_new(diff_of):
    before = {'é "x".py': f"a = 1  # noqa\n{numbered(9)}"}
    diff = diff_of(before, {'é "x".py': f"{numbered(9)}a = 1  # noqa\nb = 2  # type: ignore\n"})
    assert search.changed_marks(diff, diff.files()) == (
        [notes.Note("suppression", 'é "x".py', "# type: ignore", 11)],
        True,
    )


def test_a_units_commits_are_taken_out_from_between_its_siblings(tmp_path):
    text = numbered(20)
    repo = make_repo(tmp_path / "repo", {"shared": text})
    own = commit(repo, {"shared": f"own\n{text}", "first": "1\n"})
    tip = commit(repo, {"shared": f"own\n{text}sibling\n", "theirs": "2\n"})
    left = reverting.without(repo, tip, (own,))
    assert git(repo, "ls-tree", "--name-only", left).split() == ["shared", "theirs"]
    assert git(repo, "show", f"{left}:shared") == f"{text}sibling"
    assert reverting.without(repo, own, (tip,)) == own, "a commit that it lacks changes nothing"


def test_a_finding_follows_its_line_and_lets_go_of_one_that_has_changed(diff_of):
    text = numbered(20)
    diff = diff_of({"a": text}, {"a": None, "b": "new\n" + text.replace("line 9\n", "mended\n")})
    found = tuple(Finding("Wrong", "yes", None, "low", "a", line) for line in (3, 9, 0))
    review = Review(work=diff.change.base, agent="critic", summary="", findings=found)
    places = [(note.path, note.line) for note in findings.notes_of(review, "unit", diff)]
    assert places == [("b", 4), ("b", None), ("a", None)]


def test_candidates_on_different_bases_differ_only_by_their_own_work(tmp_path):
    repo = make_repo(tmp_path / "repo", {"code": "old\n"})
    rival = Changeset(base=git(repo, "rev-parse", "HEAD"), work=commit(repo, {"code": "first\n"}))
    later_base = commit(repo, {"code": "old\n", "sibling": "merged meanwhile\n"})
    diff = Diff(against(Change(str(repo), later_base, commit(repo, {"code": "second\n"})), rival))
    assert [file.path for file in diff.files()] == ["code"]
    assert list(map(text_of, all_rows(part_of(diff, "code")))) == ["first", "second"]
