"""Claims on pieces of work. Callers reap first, so every lease that is found here is live."""

from abreast.bus import Refusal, agents
from abreast.bus.agents import DEFAULT_RUN, Agent
from abreast.store import Transaction, events, leases
from abreast.store.leases import Lease
from abreast.text import one_line, time_span

CLAIM_KIND = "bus.claim"
_MAX_PREVIOUS_CLAIMS = 50


def claims_of(tx: Transaction, agent_id: str) -> list[Lease]:
    return leases.select(tx, "kind = ? AND holder = ? ORDER BY name", CLAIM_KIND, agent_id)


def _own_claim(tx: Transaction, agent: Agent, item: str) -> Lease | None:
    lease = next(iter(leases.select(tx, "kind = ? AND scope = '' AND name = ?", CLAIM_KIND, item)), None)
    if lease and lease.holder != agent.id:
        raise Refusal(
            "conflict",
            f"{one_line(item)} has been claimed by {lease.holder} for"
            f" {time_span(tx.now - lease.acquired_at)}, and the claim runs for another"
            f" {time_span(lease.expires_at - tx.now)}. Take another item.",
            item=item,
            ownerCloneId=lease.holder,
            expires_at=lease.expires_at,
        )
    return lease


def claim(tx: Transaction, agent: Agent, item: str, timeout_ms: int) -> tuple[Lease, events.Event]:
    if mine := _own_claim(tx, agent, item):
        lease = leases.renew(tx, mine, timeout_ms)
    else:
        lease = leases.grant(tx, CLAIM_KIND, "", item, agent.id, timeout_ms)
    return lease, agents.log(tx, agent, "claim", item=item, timeout_ms=timeout_ms)


def release_claim(tx: Transaction, agent: Agent, item: str) -> events.Event:
    if mine := _own_claim(tx, agent, item):
        leases.end(tx, mine)
    return agents.log(tx, agent, "release", item=item, held=mine is not None)


def release_claims(tx: Transaction, agent: Agent, reason: str) -> None:
    for lease in claims_of(tx, agent.id):
        leases.end(tx, lease)
        agents.log(tx, agent, "release", item=lease.name, held=True, reason=reason)


def previous_claims(tx: Transaction, predecessor: Agent) -> list[str]:
    """What this id has claimed in its run. The default run never ends, so there, since it last registered."""
    since = predecessor.registered_at if predecessor.run_id == DEFAULT_RUN else 0
    condition = "actor = ? AND cast_id = ? AND source = 'bus' AND type = 'claim' AND ts >= ?"
    claimed = events.select(tx, condition, predecessor.id, predecessor.run_id, since)
    return list(dict.fromkeys(event.payload["item"] for event in claimed))[-_MAX_PREVIOUS_CLAIMS:]
