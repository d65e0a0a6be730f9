"""The board, an item's lineage and a contract, as text for a terminal."""

from collections.abc import Sequence
from datetime import datetime

from abreast.bus.agents import FULL_FRAGILITY
from abreast.bus.board import Board, Holding, Member
from abreast.bus.lineage import Lineage
from abreast.bus.wire import StoredContract
from abreast.text import count, one_line, plain, some, time_span
from abreast.views.text.terminal import aligned


def columns(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[one_line(str(cell), 1024) for cell in row] for row in rows]
    return "\n".join((indent + line).rstrip() for line in aligned(cells))


def moment(ts: int) -> str:
    return f"{datetime.fromtimestamp(ts / 1000):%Y-%m-%d %H:%M:%S}"


def board_text(board: Board) -> str:
    if not (board.clones or board.locks or board.claims):
        return "Nobody is on the bus. Put an agent on it with: abreast join NAME -- COMMAND"
    now = board.now
    tables: dict[tuple[str, ...], list[tuple[str, ...]]] = {
        ("AGENT", "RUN", "STATE", "LAST HEARD", "WRITES", "NOTES"): [_member(m, now) for m in board.clones],
        ("LOCK", "OWNER", "HELD FOR", "LAPSES IN"): [_holding(lock, now) for lock in board.locks],
        ("CLAIM", "OWNER", "HELD FOR", "LAPSES IN"): [_holding(claim, now) for claim in board.claims],
        ("ALERT", "FROM", "WHEN", "SAYS"): [
            (alert.kind, alert.clone_id, f"{time_span(now - alert.ts)} ago", alert.text)
            for alert in board.alerts
        ],
    }
    return "\n\n".join(columns([header, *rows]) for header, rows in tables.items() if rows)


def _member(member: Member, now: int) -> tuple[str, ...]:
    writes = "anything" if member.writes is None else some(member.writes) or "nothing"
    notes = [
        "awaits its ack" if member.awaiting_ack else "",
        f"fragility {member.fragility}" if member.fragility < FULL_FRAGILITY else "",
        one_line(member.progress or "", 80),
    ]
    heard = f"{time_span(now - member.last_heartbeat_at)} ago"
    return member.clone_id, member.cast_id, member.state, heard, writes, "; ".join(filter(None, notes))


def _holding(held: Holding, now: int) -> tuple[str, ...]:
    left = "stale" if held.stale else time_span(held.expires_at - now)
    return held.name, held.owner_clone_id, time_span(now - held.since), left


def lineage_text(lineage: Lineage) -> str:
    now = f"is held by {lineage.holder}" if lineage.holder else "is free"
    steps = [(moment(step.ts), step.what, step.clone_id) for step in lineage.steps]
    return f"{one_line(lineage.item, 256)} {now}.\n{columns(steps, '  ')}"


def contract_text(stored: StoredContract) -> str:
    contract, scope = stored.contract, stored.contract.scope
    limit = scope.max_files_changed
    rows = [
        ("Agent", contract.clone_id),
        ("Writes", "nothing" if limit == 0 else ", ".join(scope.allowed_paths) or "nothing"),
        ("Forbidden", ", ".join(scope.forbidden_paths)),
        ("At most", count(limit, "file") if limit else ""),
        ("Hint", contract.approach_hint or ""),
        ("Siblings", ", ".join(contract.sibling_clones)),
        ("Ack", stored.ack.interpretation if stored.ack else "none yet, so its edits are denied"),
    ]
    return f"{columns([row for row in rows if row[1]])}\n\n{plain(contract.task)}".rstrip()
