"""What a fresh agent needs to know of a try that failed. Each section has a fixed cap."""

import posixpath
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

from abreast.git.command import failure, git_bytes, git_list, run_git
from abreast.git.trees import FIND_RENAMES
from abreast.text import clip, count, plain

CAPS = {
    "The task": 30_000,
    "Why the last try failed": 4_000,
    "The failing output": 9_000,
    "The diff so far": 14_000,
    "Files that the output names": 9_000,
}
_CUT = "\n[… cut to fit …]\n"
_MAX_FILES = 12
# A file and perhaps a line: in a Python traceback, as most tools print it, as tsc does, or a test's id.
_MENTION = re.compile(
    r"""(?<![^\s"'`:=<])([^\s"'`:=<]{1,400}?\.[A-Za-z]\w{0,9})"""
    r"""(?:", line (\d{1,9})|:\[?(\d{1,9})|\((\d{1,9}),\d+\)|(?=::|\s|$))"""
)
_JAVA_FRAME = re.compile(r"^[\w.$/]+\((?=\w+\.\w+$)")
_LIBRARY = re.compile(r"-packages/|node_modules/|/lib/python\d|/rustc/|\.cargo/|/go/(?:pkg|src)/")


def retry_context(repo: Path, base: str, work: str, *, task: str, why: str, output: str) -> str:
    """Markdown. All but the task is fenced, so that it stays data."""
    why, output = plain(_cut(why, 400_000)).strip(), plain(_cut(output, 400_000)).strip("\n")
    named = places(repo, work, f"{why}\n{output}")
    excerpts = "".join(_excerpt(repo, work, path, lines) for path, lines in named.items())
    diff = _diff(repo, base, work, CAPS["The diff so far"], named)
    # A reviewer's findings are all in `why`, and come with no output.
    spare = 0 if output else CAPS["The failing output"]
    caps = CAPS | {"Why the last try failed": CAPS["Why the last try failed"] + spare}
    task, *data = map(_cut, [plain(task).strip(), why, output, diff, excerpts], caps.values())
    sections = zip(CAPS, [task, *map(_fenced, data)], strict=True)
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in sections if body)


def diff_of(repo: Path, commits: Sequence[str], limit: int = 20_000) -> str:
    """What these commits changed, one after another, fenced."""
    diffs = (_diff(repo, f"{commit}^", commit, limit // len(commits)) for commit in commits)
    return _fenced(_cut("".join(diffs), limit))


def diff_between(repo: Path, base: str, work: str, limit: int) -> tuple[str, bool]:
    """Fenced. Also says whether it was cut."""
    diff = _diff(repo, base, work, limit)
    return _fenced(diff), _CUT in diff or diff.endswith(("more file]\n", "more files]\n"))


def places(repo: Path, commit: str, output: str) -> dict[str, list[int]]:
    """The files of the commit that the output names, with their lines. Those with lines come first."""
    mentions = [
        (posixpath.normpath(_JAVA_FRAME.sub("", unquote(name)).lstrip("([")), int("".join(line) or 0))
        for name, *line in dict.fromkeys(_MENTION.findall(output))
        if not _LIBRARY.search(name)
    ]
    entries = (entry.split("\t", 1) for entry in git_list(repo, "ls-tree", "-rzl", "--full-tree", commit))
    by_name: dict[str, list[str]] = {posixpath.basename(name): [] for name, _ in mentions}
    for head, path in entries:
        if posixpath.basename(path) in by_name and " blob " in head and int(head.split()[-1]) <= 4 * 2**20:
            by_name[posixpath.basename(path)].append(path)
    found: dict[str, list[int]] = {}
    for name, line in sorted(mentions, key=lambda mention: not mention[1])[:200]:
        candidates = by_name[posixpath.basename(name)]
        # A path into a worktree ends with the path in the repository. Go and Java leave out its start.
        matches = sorted((path for path in candidates if f"/{name}".endswith(f"/{path}")), key=len)[-1:]
        matches = matches or [path for path in candidates if line and path.endswith(f"/{name}")]
        if len(matches) == 1 and (matches[0] in found or len(found) < _MAX_FILES):
            found.setdefault(matches[0], []).extend([line] if line else [])
    return found


def _excerpt(repo: Path, commit: str, path: str, named: list[int]) -> str:
    """Numbered lines around each named one, which is marked, or else the start of the file."""
    data = git_bytes(repo, "cat-file", "blob", f"{commit}:{path}")
    lines = [] if b"\0" in data else data.decode(errors="replace").removesuffix("\n").split("\n")
    wanted = dict.fromkeys(n for line in named for n in range(line - 12, line + 13)) or range(61)
    numbers = [n for n in wanted if 0 < n <= len(lines)]
    shown = [f"{'>' if n in named else ' '}{n:>5}  {clip(lines[n - 1], 300)}" for n in numbers]
    return clip(plain("\n".join([f"==> {path} <==", *shown])), 3_000) + "\n\n" if shown else ""


def _diff(repo: Path, base: str, work: str, cap: int, first: Collection[str] = ()) -> str:
    """No file gets more than a quarter of the cap. Those in `first` are the last to be left out."""
    endings = tuple(f" b/{path}\n".encode(errors="surrogateescape") for path in first)
    patches: list[bytearray] = []
    patch, files, kept = bytearray(), 0, 0
    with tempfile.TemporaryFile() as file:
        # Git holds both sides of a file in memory, unless it counts as too big to compare.
        options = ("-c", "core.bigFileThreshold=4m", "diff-tree", "-p", *FIND_RENAMES, "--no-ext-diff")
        if (done := run_git(repo, *options, base, work, stdout=file.fileno())).returncode:
            raise failure(done, repo, "diff-tree")
        per_file = cap if file.seek(0, 2) <= cap else cap // 4
        file.seek(0)
        while line := file.readline(2**16):
            if line.startswith(b"diff --git "):
                kept, patch, files = kept + len(patch), bytearray(), files + 1
                if line.endswith(endings) or kept < cap:
                    patches.insert(0 if line.endswith(endings) else len(patches), patch)
            if (room := per_file - len(patch)) >= 0:
                patch += line if len(line) <= room else line[:room] + _CUT.encode()
    text = plain(b"".join(patches).decode(errors="replace"))
    rest = f"[… and {count(files - len(patches), 'more file')}]\n" if files > len(patches) else ""
    return _cut(text, cap - len(rest), tail=0) + rest


def _cut(text: str, cap: int, tail: float = 0.6) -> str:
    """Keeps both ends: a compiler puts its main error first, and a test runner its summary last."""
    room = max(cap - len(_CUT), 0)
    end = int(room * tail)
    return text if len(text) <= cap else text[: room - end] + _CUT + text[len(text) - end :]


def _fenced(text: str) -> str:
    """In a fence longer than any run of backticks within, so that nothing in it can close the fence."""
    text = re.sub("`{12,}", "`" * 11, text).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}" if text.strip() else ""
