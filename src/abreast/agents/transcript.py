"""Follows a CLI's log as it grows, and keeps only what the outcome needs."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from abreast.agents import reset_times, result_parsing
from abreast.agents.adapter import SESSION_ID, Adapter
from abreast.agents.events import (
    Acted,
    BusForbidden,
    Denied,
    Event,
    Failed,
    GaveResult,
    HookRefused,
    NoRuleAllowed,
    Resets,
    Said,
    Spent,
    Started,
    ToolRan,
    Warned,
)
from abreast.agents.protocol import Task
from abreast.agents.result import Progress, Usage
from abreast.process.output import Bookmark
from abreast.text import one_line, plain

LINE_LIMIT = 8 * 1024 * 1024
_KEPT = 50
_LOOKS_LIKE_ERROR = re.compile(r"(?i)error|unknown|fatal|invalid|cannot")


class Transcript:
    def __init__(self, adapter: Adapter, task: Task):
        self._adapter, self._task, self._log = adapter, task, task.log
        self._read = Bookmark()
        self._scanned = 0
        """Bytes after `_read` that are known to hold no line end."""
        self._requests: dict[str, Usage] = {}
        self._refused_by_hook: deque[str] = deque(maxlen=1000)
        self._edits: deque[tuple[str | None, str]] = deque(maxlen=_KEPT)
        self._pieces: list[str] = []
        self._length = 0
        self._written_at = 0.0
        self.session_id: str | None = None
        self.session = task.session
        self.acted = False
        self.action = ""
        self.usage = Usage()
        self.structured_result: object | None = None
        self.finished = False
        """The result is the last thing that the model gave."""
        self.failure: Failed | None = None
        self.failures_in_a_row = 0
        self.resets_at: float | None = None
        self.tool_ran = False
        self.edited = False
        self.overruled: deque[str] = deque(maxlen=_KEPT)
        """The paths of the latest edits that no rule allowed."""
        self.bus_forbidden = False
        self.non_json_line = ""
        """Of the lines that were not JSON, the likeliest to say why the CLI crashed."""
        self.denied: list[str] = []
        self.warnings: list[str] = []

    @property
    def last_message(self) -> str:
        return "".join(self._pieces)

    @property
    def progress(self) -> Progress:
        return Progress(self.action, self.usage, self.session)

    def catch_up(self, enough: Callable[[], bool] = lambda: False, *, ended: bool = False) -> None:
        """Take in the new whole lines, and once the CLI has `ended`, an unfinished one too."""
        if not self._log.is_file():
            return
        with suppress(OSError), self._log.open("rb") as file:
            self._written_at = self._log.stat().st_mtime
            if self._read.follow_cuts(file):
                self._scanned = 0
            file.seek(self._read.offset + self._scanned)
            while not enough():
                piece = file.readline(1 << 16)
                self._scanned += len(piece)
                if piece.endswith(b"\n") or (ended and not piece and self._scanned):
                    if self._scanned <= LINE_LIMIT:
                        if self._scanned > len(piece):
                            file.seek(self._read.offset)
                            piece = file.read(self._scanned)
                        self._take_line(piece.decode(errors="replace"))
                    else:
                        self.non_json_line = "a line of output longer than 8 MiB was skipped"
                    self._read.offset, self._scanned = self._read.offset + self._scanned, 0
                elif not piece:
                    return

    def _take_line(self, line: str) -> None:
        record = _record(line)
        # Indented lines are stack frames, or the rest of a help text.
        stray = record[:1000] if isinstance(record, str) and record[:1].strip() else ""
        if stray and (_LOOKS_LIKE_ERROR.search(stray) or not _LOOKS_LIKE_ERROR.search(self.non_json_line)):
            self.non_json_line = stray
        for event in self._adapter.events(record):
            self._take(event)

    def _take(self, event: Event) -> None:
        if isinstance(event, Acted | Said | GaveResult):
            self.failure, self.failures_in_a_row = None, 0
            self.finished = isinstance(event, GaveResult)
        match event:
            case Started(session_id) if not self.session_id and SESSION_ID.fullmatch(session_id):
                self.session_id = session_id
                if self._task.on_bus or self._task.session:
                    self.session = self._adapter.session_name(self._task, session_id)
            case Acted(action, call, path):
                self.action, self.resets_at, self.acted = action, None, True
                if call and path:
                    self._edits.append((call[:200], path[:4000]))
                self._pieces, self._length = [], 0
            case ToolRan(edited):
                self.tool_ran = True
                self.edited |= edited
            case NoRuleAllowed(call):
                self.overruled += [path for edit, path in self._edits if edit == call]
            case BusForbidden():
                self.bus_forbidden = True
            case Resets(at):
                self.resets_at = at
            case Said(text, continues):
                if not continues:
                    self._pieces, self._length = [], 0
                if text and self._length <= result_parsing.SIZE_LIMIT:
                    self._pieces.append(text)
                    self._length += len(text)
            case Spent():
                self._spend(event)
            case GaveResult(value):
                self.structured_result = value
            case HookRefused(call):
                self._refused_by_hook.append(call[:200])
            case Denied(path, call) if call not in self._refused_by_hook:
                _note(self.denied, path)
            case Warned(text, call) if call not in self._refused_by_hook:
                _note(self.warnings, text)
            case Failed():
                self.failure = event
                self.failures_in_a_row += 1
                self.resets_at = reset_times.find_in(event.whole_message, self._written_at) or self.resets_at
                self.action = _describe(event) or self.action

    def _spend(self, event: Spent) -> None:
        if event.total:
            continued = event.whole_session and self._task.session
            self.usage = (
                _since(self._task.session_usage, event.usage, self.usage) if continued else event.usage
            )
            return
        before, new, earlier = self.usage, event.usage, Usage()
        if event.request:
            earlier = self._requests.pop(event.request[:200], earlier)
            self._requests[event.request[:200]] = new
            if len(self._requests) > _KEPT:
                del self._requests[next(iter(self._requests))]
        self.usage = Usage(
            max(0, before.input_tokens + new.input_tokens - earlier.input_tokens),
            max(0, before.output_tokens + new.output_tokens - earlier.output_tokens),
            before.cost_usd if new.cost_usd is None else (before.cost_usd or 0) + new.cost_usd,
        )


def _since(counted: Usage, total: Usage, seen: Usage) -> Usage:
    """This attempt's part of a session's total. It is at least what was `seen` request by request."""
    # Claude Code forgets an attempt that was killed, whose tokens we have counted, but not its cost.
    if total.cost_usd is None:
        has_fallen = total.input_tokens < counted.input_tokens
    else:
        has_fallen = total.cost_usd < (counted.cost_usd or 0)
    if has_fallen or total.input_tokens <= seen.input_tokens:
        # The CLI has started its count again.
        return total
    return Usage(
        max(seen.input_tokens, total.input_tokens - counted.input_tokens),
        max(seen.output_tokens, total.output_tokens - counted.output_tokens),
        None if total.cost_usd is None else max(0.0, total.cost_usd - (counted.cost_usd or 0)),
    )


def readable(adapter: Adapter, line: str) -> str | None:
    record = _record(line)
    if isinstance(record, str):
        return plain(record) if record.strip() else None
    return plain("\n".join(_descriptions(adapter, record))) or None


def _descriptions(adapter: Adapter, record: object) -> Iterator[str]:
    return filter(None, map(_describe, adapter.events(record)))


def _describe(event: Event) -> str | None:
    match event:
        case Acted(action):
            return f"→ {action}"
        case Said(text):
            with suppress(result_parsing.BadResult):
                return _describe(GaveResult(result_parsing.find_in(text))) or text.strip()
            return text.strip()
        case GaveResult({"status": str(status), "summary": str(summary)}):
            return one_line(f"{status}: {summary}", 500)
        case Denied(path):
            return f"denied: {one_line(path)}"
        case Warned(text):
            return f"warning: {text}"
        case Failed(_, message, retry_in):
            return f"error: {message}" if retry_in is None else f"retrying after an error: {message}"
    return None


def _record(line: str) -> object:
    if line.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(line)
    return line.rstrip("\r\n")


def _note(notes: list[str], text: str) -> None:
    if len(notes) < _KEPT and (line := one_line(text[:4000], 400)) not in notes:
        notes.append(line)
