import fnmatch
import itertools
import random
import re
import subprocess
import sys

import pytest

from abreast.globs import BadPattern, Scope
from abreast.globs.overlap import TooComplex, overlaps, shared_path
from abreast.globs.scope import parse


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("src/auth", "src/auth src/auth/a/b.py ./src/auth/x", "src/authz src src/auth/../x /src/auth"),
        ("./a/", "a a/b", "ab b/a"),
        (".", "a .env a/b", ". ../a"),
        ("/docs", "docs/a", "a/docs"),
        ("src/*", "src/a src/.env", "src/a/b src"),
        ("src/**", "src/a src/a/b", "src srcs/a"),
        ("src/**/*.py", "src/a.py src/a/b/c.py", "src/a.py/b.md a.py"),
        ("**/tests", "tests tests/a a/b/tests/c", "atests/a"),
        ("*/lib", "a/lib/x", "lib a/b/lib"),
        ("a?c", "abc a.c", "ac a/c abc/d"),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", "app/i/page.tsx"),
        ("{a,b/{c,d}}.md", "a.md b/c.md b/d.md", "b.md"),
        ("a{,.bak}", "a a.bak", "a."),
        ("{1..3}/{a,b}", "{1..3}/a", "2/a"),
        ("{{name}}/${a,b}", "{{name}}/$a", "name/$a"),
        ("a\\b/{c,d}/{e", "a\\b/c/{e", "ab/c/{e"),
        ("(a)|b+/*", "(a)|b+/x", "a b/x"),
    ],
)
def test_path_rules(pattern, inside, outside):
    scope = Scope([pattern])
    assert [path for path in (inside + " " + outside).split() if scope.covers(path)] == inside.split()


def test_no_patterns_cover_nothing_and_a_line_feed_is_a_character():
    assert not Scope([]).covers("a")
    assert Scope(["a*b"]).covers("a\nb")
    assert not Scope(["*b"]).covers("b\n")


@pytest.mark.parametrize(
    "pattern",
    ["", "{,}", "../a", "{a,..}/b", "{a,b}" * 30, "{a," * 1000, "a" * 5000, "{a,b}" * 10 + "/*a" * 1000],
    ids=lambda pattern: pattern[:12],
)
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(BadPattern):
        Scope([pattern])


def test_patterns_that_make_a_backtracking_matcher_run_for_years():
    assert not Scope(["*a" * 100 + "b"]).covers("a" * 255)
    assert not Scope(["**/a/" * 100 + "b"]).covers("a/" * 2000)
    assert not Scope(["{a," * 32]).covers("a")
    assert shared_path(parse("**/*a*/" * 200 + "b"), parse("a?/" * 1000 + "c*")) is None


def test_matching_loads_no_library():
    code = "import sys, abreast.globs as g; g.Scope(['a/*']).covers('a/b'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "abreast.globs" in loaded
    assert not {"bracex", "msgspec", "abreast.globs.overlap"} & set(loaded)


def plainly_covers(names, path):
    """The rules, written the slow and obvious way."""
    first, *rest = names
    if not path:
        return False
    if first == "**":
        return not rest or any(plainly_covers(rest, path[skip:]) for skip in range(len(path)))
    if not fnmatch.fnmatchcase(path[0], first):
        return False
    return plainly_covers(rest, path[1:]) if rest else len(path) == 1 or not set(first) & set("*?")


def written_out(pattern):
    """Each choice of the braces, innermost first. Those without a comma are hidden meanwhile."""
    hidden, shown = str.maketrans("{}", "<>"), str.maketrans("<>", "{}")
    if not (inner := re.search(r"\{([^{}]*)\}", pattern)):
        return {pattern.translate(shown)}
    choices = inner[1].split(",") if "," in inner[1] else [inner[0].translate(hidden)]
    before, after = pattern[: inner.start()], pattern[inner.end() :]
    return {each for choice in choices for each in written_out(before + choice + after)}


def test_any_text_covers_what_the_plain_rules_say_or_is_refused(full):
    chance = random.Random(2)
    pieces = [*"{{}},,ab//*?.\\$^|+()-1 \n\0é\ud800", "**", "..", "{a,b}", "{,*}"]
    outcomes = set()
    for _ in range(50_000 if full else 500):
        pattern = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        choices = [choice.split("/") for choice in sorted(written_out(pattern)) if choice]
        if not choices or any(".." in names for names in choices):
            outcomes.add("refused")
            with pytest.raises(BadPattern):
                Scope([pattern])
            continue
        scope = Scope([pattern])
        globs = [[name for name in names if name not in ("", ".")] or ["**"] for names in choices]
        for filler in ("a", "a/b", "xy"):
            path = re.sub(r"[*?]", filler, "/".join(chance.choice(globs)))
            expected = any(plainly_covers(names, path.split("/")) for names in globs)
            assert scope.covers(path) == expected, (pattern, path)
            outcomes.add(expected)
    assert outcomes == {True, False, "refused"}


@pytest.mark.parametrize("letter", ["b", "."])
def test_matching_and_overlap_agree_with_brute_force(full, letter):
    """With dots, `.` and `..` fit a pattern and are no file's name."""
    chance = random.Random(1)
    words = [word.replace("b", letter) for word in ("a", "b", "aa", "ab", "ba", "bb", "aba", "bbb")]
    words = [word for word in words if word not in (".", "..")]
    paths = [path for depth in (1, 2, 3) for path in itertools.product(words, repeat=depth)]

    def name():
        drawn = "".join(chance.choices(f"aa{letter}*?", k=chance.randint(1, 3)))
        return "**" if chance.random() < 0.2 or drawn in (".", "..") else drawn

    patterns = ["/".join(name() for _ in range(chance.randint(1, 3))) for _ in range(700 if full else 70)]
    scopes = [Scope([pattern]) for pattern in patterns]
    covered = [{path for path in paths if plainly_covers(p.split("/"), path)} for p in patterns]
    for scope, expected in zip(scopes, covered, strict=True):
        assert {path for path in paths if scope.covers("/".join(path))} == expected, scope.patterns
    verdicts = set()
    for one, other in itertools.combinations(range(len(patterns)), 2):
        example = shared_path(scopes[one].globs, scopes[other].globs)
        verdicts.add(example is None)
        if example is None:
            assert not covered[one] & covered[other], (patterns[one], patterns[other])
        else:
            assert not {".", ".."} & set(example.split("/")), example
            for index in (one, other):
                assert plainly_covers(patterns[index].split("/"), example.split("/")), (
                    patterns[index],
                    example,
                )
    assert verdicts == {True, False}
    globs = list(dict.fromkeys(scope.globs[0] for scope in scopes))
    in_pairs = {
        frozenset(pair) for pair in itertools.combinations(globs, 2) if shared_path(pair[:1], pair[1:])
    }
    assert {frozenset((one, other)) for one, other, _ in overlaps(globs)} == in_pairs


@pytest.mark.parametrize(
    ("one", "other", "example"),
    [
        ("src/**/*.py", "src/**/*.md", None),
        ("src/auth", "src/authz", None),
        ("*", "docs/**", None),
        ("?.", ".?", None),
        ("?.", "*.*", "x."),
        ("src/**/*.py", "src/billing", "src/billing/x.py"),
        ("**/test_*", "pkg/**/*.py", "pkg/test_x.py"),
        ("src", "src/Makefile", "src/Makefile"),
        ("{a,b}/c", "{d,b}/*", "b/c"),
    ],
)
def test_the_example_path_reads_naturally(one, other, example):
    assert shared_path(parse(one), parse(other)) == example


def test_thousands_of_disjoint_scopes_stay_within_the_step_limit():
    kinds = ["src/{}/**", "locales/*/{}.json", "docs/{}.md"]
    globs = [parse(kind.format(f"m{number}"))[0] for number in range(3000) for kind in kinds]
    found = overlaps([*globs, globs[7]], is_file=lambda glob: "." in glob[-1])
    assert [(one, other) for one, other, _ in found] == [(globs[7], globs[7])]


def test_patterns_that_defeat_the_index_are_refused():
    globs = [("*", f"{'a' * 200}{number}", "*") for number in range(1000)]
    with pytest.raises(TooComplex):
        list(overlaps(globs))
