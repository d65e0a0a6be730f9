"""Random valid calls of every primitive, made so that they often collide."""

import hashlib

from abreast.errors import StoreUnavailable
from abreast.primitives import invoke
from abreast.primitives.refusals import Refusal
from support.primitives.model import KINDS, subject

SLUGS = list(KINDS)


class Traffic:
    def __init__(self, random, ttls, reads):
        self._random = random
        self._ttls = ttls
        self._reads = reads
        self._fences = {}

    def call(self, namespace, key):
        pick, chance = self._random.choice, self._random.random
        slug = pick(SLUGS)
        reading = self._reads and chance() < 0.2
        rare = chance() < 0.05
        who = pick("abcd")
        input = {"namespace": namespace, "ttl_seconds": pick(self._ttls)}
        if slug == "global-seen-stamp":
            digest = hashlib.sha256(key.encode()).hexdigest()
            return slug, {**input, "content_sha256": digest}
        if slug == "exactly-once-baton":
            return slug, {**input, "operation": pick(("issue", "consume")), "baton": key + who}
        input["key"] = key
        if slug == "negative-cache-ticket":
            input |= {"operation": "check" if reading else "record", "failure_code": who.upper()}
        elif slug == "barrier-bell":
            input |= {"action": "arrive", "participant": who, "threshold": 2 if rare else 3}
        elif slug == "swarm-rate-gate":
            input |= {"action": "consume", "capacity": 4 if rare else 5, "requested_tokens": pick((1, 2, 4))}
            input |= {"refill_tokens": 2, "refill_interval_seconds": 1}
            input["operation_key"] = who if chance() < 0.2 else str(chance())
        else:
            input |= {"action": pick(("acquire", "acquire", "release"))}
            input["owner" if slug == "penny-lock" else "holder"] = who
            if slug == "swarm-semaphore":
                input["capacity"] = 1 if rare else 2
            if chance() < 0.4 and (fences := self._fences.get((subject(slug, input), who))):
                input["fence"] = pick(fences[-2:])
        if reading and "action" in input:
            input["action"] = "status"
        return slug, input

    def note(self, slug, input, answer):
        if answer.get("acquired"):
            who = input.get("owner") or input["holder"]
            self._fences.setdefault((subject(slug, input), who), []).append(answer["fence"])


def answer(store, slug, input, key):
    """In the form that the model expects. None when the store was down, so that the outcome is unknown."""
    try:
        result, replayed = invoke.invoke(store, slug, input, key)
    except StoreUnavailable:
        return None
    except Refusal as refusal:
        return {"error": refusal.code}
    return {**result, "replayed": replayed}
