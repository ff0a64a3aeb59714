"""What a run learns of the conversation before it. Each function may raise `Unavailable`."""

from supervisor.core.run import Run
from supervisor.runs import records
from supervisor.stores.base import Query, Store

_TURNS = 20


async def turns(store: Store, run: Run) -> None:
    found, _ = await store.search(Query(run.accepted.caller.id, run.context_id, limit=_TURNS))
    run.earlier = [records.turn_of(record) for record in found[::-1] if record.id != run.id]


async def last_result(store: Store, run: Run) -> int:
    """The number of the conversation's latest result, which is the last that the run may see."""
    found = run.earlier and await store.conversation(run.accepted.caller.id, run.context_id)
    return found.results if found else 0


async def results(store: Store, run: Run) -> None:
    """Only for a run that wants one, since their list grows with every turn."""
    if (seen := run.accepted.seen) and not run.known:
        listed = await store.results(run.accepted.caller.id, run.context_id)
        run.known = [records.known(result) for result in listed if result.number <= seen]
