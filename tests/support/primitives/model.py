"""What the primitives should answer, by their description: no database, and none of their code."""

import math
from dataclasses import dataclass, field
from datetime import datetime

DAY_MS = 86_400_000


class Mismatch(Exception):
    """A setting differs from the live one."""


def agree(given, live):
    if given not in (None, live):
        raise Mismatch


def expiry(input, now):
    return now + input["ttl_seconds"] * 1000


@dataclass
class Fence:
    """The model cannot predict a fence, only that it is above the key's earlier ones and never changes."""

    floor: "list[int]"
    """The highest that has been seen for the key."""
    above: int
    number: int | None = None

    def accepts(self, number):
        if self.number is None and number is not None and number > self.above:
            self.number = number
            self.floor[0] = max(self.floor[0], number)
        return number is not None and self.number == number


@dataclass
class Seats:
    grants: dict = field(default_factory=dict)
    highest: list = field(default_factory=lambda: [0])
    capacity: int | None = None

    def apply(self, input, now):
        self.grants = {who: grant for who, grant in self.grants.items() if grant[1] > now}
        if self.grants:
            agree(input.get("capacity"), self.capacity)
        else:
            self.capacity = input.get("capacity")
        who, action, reason, retry = input.get("owner") or input.get("holder"), input["action"], None, None
        mine = who in self.grants and input.get("fence") in (None, self.grants[who][0].number or -1)
        if action != "status" and not mine and "fence" in input:
            reason, retry = "stale_fence", 0 if action == "acquire" else None
        elif action == "acquire" and (mine or len(self.grants) < (self.capacity or 1)):
            fence = self.grants[who][0] if mine else Fence(self.highest, self.highest[0])
            self.grants[who], mine = (fence, expiry(input, now)), True
        elif action == "acquire":
            reason, retry = "held", min(until for _, until in self.grants.values()) - now
        elif action == "release" and mine:
            del self.grants[who]
            mine = False
        elif action == "release":
            reason = "not_holder"
        shown = (
            self.grants[who] if mine else min(self.grants.values(), key=lambda g: g[1], default=(None, None))
        )
        return {
            "acquired": mine,
            "released": action == "release" and reason is None,
            "reason": reason,
            "retry_after_ms": retry,
            "expires_at": shown[1],
            "fence": shown[0] if mine or (action == "status" and (self.capacity or 1) == 1) else None,
            **self.occupancy(),
        }

    def occupancy(self):
        return {"held": bool(self.grants)}


class Semaphore(Seats):
    def occupancy(self):
        return {"in_use": len(self.grants), "capacity": self.capacity}


@dataclass
class Stamp:
    until: int = 0

    def apply(self, input, now):
        seen = self.until > now
        if not seen:
            self.until = expiry(input, now)
        return {"seen_before": seen, "expires_at": self.until}


@dataclass
class Baton:
    until: int = 0
    spent_until: int = 0

    def apply(self, input, now):
        state = (
            "already_consumed" if self.spent_until > now else "already_issued" if self.until > now else None
        )
        if input["operation"] == "issue":
            if not state:
                self.until = expiry(input, now)
            return {"baton": input["baton"], "issued": not state, "expires_at": self.until, "reason": state}
        if state != "already_issued":
            return {"consumed": False, "reason": state or "unknown_or_expired"}
        self.spent_until = max(self.until, now + DAY_MS)
        return {"consumed": True, "reason": None}


@dataclass
class Ticket:
    code: str | None = None
    until: int | None = None

    def apply(self, input, now):
        if input["operation"] == "record":
            self.code, self.until = input["failure_code"], expiry(input, now)
        elif self.code and self.until <= now:
            self.code = self.until = None
        return {"cached": bool(self.code), "failure_code": self.code, "expires_at": self.until}


@dataclass
class Gate:
    settings: tuple = ()
    tokens: int = 0
    next_refill: int = 0
    until: int = 0
    paid: dict = field(default_factory=dict)

    def apply(self, input, now):
        settings = input["capacity"], input["refill_tokens"], input["refill_interval_seconds"] * 1000
        capacity, refill, interval = settings
        if self.until > now:
            agree(settings, self.settings)
        else:
            self.settings, self.tokens, self.next_refill = settings, capacity, now + interval
        while self.next_refill <= now:
            self.tokens, self.next_refill = min(capacity, self.tokens + refill), self.next_refill + interval
        wanted, delay = input["requested_tokens"], 0
        if self.paid.get(input["operation_key"], 0) > now:
            pass
        elif wanted > self.tokens:
            more_refills = math.ceil((wanted - self.tokens) / refill) - 1
            delay = min(self.until, self.next_refill + more_refills * interval) - now
        elif input["action"] == "consume":
            self.tokens -= wanted
            self.until = max(self.until, expiry(input, now))
            self.paid[input["operation_key"]] = max(self.until, now + DAY_MS)
        return {
            "allowed": not delay,
            "remaining_tokens": self.tokens,
            "retry_after_ms": delay,
            "reason": "insufficient_tokens" if delay else None,
            "expires_at": self.until if self.until > now else None,
        }


@dataclass
class Barrier:
    arrived: set = field(default_factory=set)
    threshold: int = 0
    until: int | None = None

    def apply(self, input, now):
        if self.arrived and self.until > now:
            agree(input["threshold"], self.threshold)
        else:
            self.arrived, self.threshold, self.until = set(), input["threshold"], None
        if input["action"] == "arrive":
            self.arrived.add(input["participant"])
            self.until = self.until or expiry(input, now)
        count = len(self.arrived)
        return {"released": count >= self.threshold, "arrivals": count, "expires_at": self.until}


KINDS = {
    "penny-lock": Seats,
    "freshness-lease": Seats,
    "swarm-semaphore": Semaphore,
    "global-seen-stamp": Stamp,
    "exactly-once-baton": Baton,
    "negative-cache-ticket": Ticket,
    "swarm-rate-gate": Gate,
    "barrier-bell": Barrier,
}


def subject(slug, input):
    return slug, input["namespace"], input.get("key") or input.get("baton") or input["content_sha256"].lower()


def is_read(input):
    return input.get("action") == "status" or input.get("operation") == "check"


@dataclass
class Model:
    subjects: dict = field(default_factory=dict)
    replays: dict = field(default_factory=dict)

    def expect(self, slug, input, key, now):
        """The fields that the answer must have: the result's and `replayed`, or else `error`."""
        call, first, until = self.replays.get((input["namespace"], key), (None, None, 0))
        if until > now and not is_read(input):
            return {**first, "replayed": True} if call == (slug, input) else {"error": "IDEMPOTENCY_CONFLICT"}
        name = subject(slug, input)
        if name not in self.subjects:
            self.subjects[name] = KINDS[slug]()
        try:
            result = self.subjects[name].apply(input, now)
        except Mismatch:
            return {"error": "INVALID_INPUT"}
        if not is_read(input):
            until = now + max(DAY_MS, input.get("ttl_seconds", 0) * 1000)
            self.replays[input["namespace"], key] = (slug, input), result, until
        return {**result, "replayed": False}


def matches(expected, answer):
    for name, wanted in expected.items():
        got = answer.get(name)
        if name == "expires_at" and got:
            got = round(datetime.fromisoformat(got).timestamp() * 1000)
        if not (wanted.accepts(got) if isinstance(wanted, Fence) else wanted == got):
            return False
    return True
