"""A small reference model of the bus. Each method answers with an error code, or else with what it found."""

from dataclasses import dataclass, field


@dataclass
class Member:
    run_id: str
    heard: int
    unread: list = field(default_factory=list)


def nested(one, other):
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


class Model:
    def __init__(self, clock):
        self.clock = clock
        self.members = {}
        self.locks = {}
        self.claims = {}
        """Like `locks`: from a name to its holder and its end."""
        self.contracts = {}
        self.acked = set()
        self.said = []
        self.reaped = 0

    def apply(self, tool, name, **arguments):
        self.sweep()
        if tool in ("register", "contract", "refresh", "edit"):
            return getattr(self, tool)(name, **arguments)
        if name not in self.members:
            return "state_error"
        answer = getattr(self, tool)(name, **arguments)
        if not isinstance(answer, str) and name in self.members:
            self.members[name].heard = self.clock.now
        return answer

    def sweep(self):
        now = self.clock.now
        for name in [name for name, member in self.members.items() if now - member.heard >= 600_000]:
            del self.members[name]
            self.reaped += 1
        for held in (self.locks, self.claims):
            for key in [
                key for key, (holder, end) in held.items() if end <= now or holder not in self.members
            ]:
                del held[key]
                self.reaped += 1

    def register(self, name, run_id):
        if name in self.members:
            return "conflict"
        earlier = [number for by, in_run, number in self.said if in_run == run_id and by != name]
        self.members[name] = Member(run_id, self.clock.now, earlier[-20:])
        self.acked.discard(name)
        return None

    def report_death(self, name):
        del self.members[name]
        for held in (self.locks, self.claims):
            for key in [key for key, (holder, _) in held.items() if holder == name]:
                del held[key]

    def _outside(self, name, path):
        return name in self.contracts and not f"{path}/".startswith(f"{self.contracts[name]}/")

    def _taken(self, name, path):
        return any(holder != name and nested(path, held) for held, (holder, _) in self.locks.items())

    def _covering(self, path):
        return max((held for held in self.locks if f"{path}/".startswith(f"{held}/")), key=len, default=None)

    def lock(self, name, path):
        if self._outside(name, path):
            return "out_of_scope"
        if self._taken(name, path):
            return "locked"
        self.locks[path] = (name, self.clock.now + 15_000)
        return None

    def renew_lock(self, name, path):
        if self._taken(name, path):
            return "locked"
        if not (held := self._covering(path)):
            return "not_found"
        self.locks[held] = (name, self.clock.now + 15_000)
        return None

    def unlock(self, name, path):
        if self._taken(name, path):
            return "locked"
        self.locks.pop(path, None)
        return None

    def edit(self, name, path):
        if name not in self.members:
            return "state_error"
        if self._outside(name, path):
            return "out_of_scope"
        if name in self.contracts and name not in self.acked:
            return "state_error"
        if self._taken(name, path):
            return "locked"
        self.locks[self._covering(path) or path] = (name, self.clock.now + 15_000)
        self.members[name].heard = self.clock.now
        return None

    def claim_work(self, name, item, timeout_ms):
        if self.claims.get(item, (name,))[0] != name:
            return "conflict"
        self.claims[item] = (name, self.clock.now + timeout_ms)
        return None

    def release_work(self, name, item):
        if self.claims.get(item, (name,))[0] != name:
            return "conflict"
        self.claims.pop(item, None)
        return None

    def broadcast(self, name, number):
        run_id = self.members[name].run_id
        self.said.append((name, run_id, number))
        for other, member in self.members.items():
            if other != name and member.run_id == run_id:
                member.unread.append(number)

    def message(self, name, to, number):
        if to not in self.members:
            return "state_error"
        self.members[to].unread.append(number)
        return None

    def inbox(self, name):
        member = self.members[name]
        taken, member.unread = member.unread[:100], member.unread[100:]
        return taken

    def contract(self, name, folder):
        if self.contracts.get(name) != folder:
            self.contracts[name] = folder
            self.acked.discard(name)

    def ack_contract(self, name):
        if name not in self.contracts:
            return "not_found"
        self.acked.add(name)
        return None

    def refresh(self, _name, number):
        for name, member in self.members.items():
            member.unread.append(number)
            self.acked.discard(name)
