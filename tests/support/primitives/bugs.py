"""Bugs to plant in the product, to show that the checks catch them. Each takes a `setattr`."""

from abreast.primitives import invoke, maintenance, records
from abreast.primitives.call import Call
from abreast.primitives.seats import Seats
from abreast.store import Transaction, leases


def no_expiry_check(patch):
    """A grant holds until its row is swept."""
    patch(leases, "is_live", lambda tx, lease: True)


def reused_fence(patch):
    """The next fence comes from the rows that are left, and not from a counter."""
    sql = "SELECT COALESCE(MAX(fence), 0) + 1 FROM leases"
    patch(Transaction, "next_number", lambda tx, counter: tx.all(sql)[0][0])


def fence_ignored(patch):
    """A late release or renewal acts on the holder's next grant."""
    real = Seats.__init__
    patch(Seats, "__init__", lambda seats, ctx, holder, fence: real(seats, ctx, holder, None))


def replay_outside_the_transaction(patch):
    """The replay is recorded just after the effect has committed."""
    real_invoke, real_record, pending = invoke.invoke, Call._record, []

    def in_two_steps(store, *arguments):
        outcome = real_invoke(store, *arguments)
        while pending:
            call, result = pending.pop()
            with store.write() as tx:
                real_record(call, tx, result)
        return outcome

    patch(Call, "_record", lambda call, tx, result: pending.append((call, result)))
    patch(invoke, "invoke", in_two_steps)


def read_before_the_write_lock(patch):
    """Records are read as they were when the call began."""
    real_invoke, real_get = invoke.invoke, records.get

    def with_an_early_view(store, *arguments):
        maintenance.for_store(store)
        with store.read() as early:

            def get(tx, id, shape):
                early.now = tx.now
                return real_get(early, id, shape)

            patch(records, "get", get)
            return real_invoke(store, *arguments)

    patch(invoke, "invoke", with_an_early_view)


SEQUENTIAL = [no_expiry_check, reused_fence, fence_ignored]
CONCURRENT = [replay_outside_the_transaction, read_before_the_write_lock]
