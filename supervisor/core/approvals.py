"""An approval: what a person is shown, who may decide, and what counts as a decision."""

import re
import time
from collections.abc import Iterator

from protocol import codec
from protocol.dialects import string
from protocol.errors import Forbidden
from protocol.models import Json, Part, file_size, is_prose, media_type, text_of, timestamp
from supervisor.core import events as ev
from supervisor.core.caller import Caller, canonical
from supervisor.core.inputs import first_data, yes_or_no
from supervisor.core.markdown import escape, pretty
from supervisor.core.run import Run
from supervisor.core.sections import fenced
from supervisor.core.steps import StepState
from supervisor.core.tables import shape_of
from supervisor.errors import Conflict

Attached = dict[str, list[Part]]

_UNSEEN = re.compile("[\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
"""Characters that reorder a line or hide words in it, which an approver must be able to see."""

MAX_REASON = 1000
NOT_DECIDED = "That decided nothing.\n\n"


def stricter(*rules: ev.Rule) -> ev.Rule:
    times = [rule.within for rule in rules if rule.within is not None]
    return ev.Rule([own for rule in rules for own in rule.approvers], min(times, default=None))


def may_approve(caller: Caller, asker: Caller, rule: ev.Rule) -> bool:
    """The task's caller is never their own second person, under any id that has their name."""
    if not rule.approvers:
        return caller.id == asker.id
    is_asker = caller.id == asker.id or canonical(caller.label) == canonical(asker.label)
    return not is_asker and all(map(caller.is_among, rule.approvers))


def has_lapsed(given: ev.Rule, now: ev.Rule) -> bool:
    """Whether someone could approve under a stored rule whom a member's present one leaves out."""
    return not all(any(set(own) <= set(due) for own in given.approvers) for due in now.approvers)


def decide(run: Run, rule: ev.Rule, caller: Caller, approved: bool, reason: str) -> ev.Decision:
    """For the task's caller or an approver. Raises `Forbidden` if they may only decline."""
    if approved and not may_approve(caller, run.accepted.caller, rule):
        raise Forbidden(f"{who(rule)} must approve this; you may only decline it")
    return ev.Decision(approved, caller.label, reason[:MAX_REASON])


def check_decidable(run: Run, nested: bool) -> None:
    """Raises `Refusal` if the open approval can no longer be decided, or not by a nested ask."""
    if nested:
        raise Forbidden("an agent's own ask cannot decide an approval; a person must")
    if (end := deadline(run)) is not None and end <= time.time():
        raise Conflict("this approval is closed: it has expired")


def deciders(run: Run) -> tuple[str, ...]:
    """The names under which a store indexes the open approval. `may_approve` has the last word."""
    if not (run.pause and (approval := run.pause.approval)):
        return ()
    lists = approval.rule.approvers
    return tuple(map(canonical, lists[0])) if lists else (own_name(run.accepted.caller),)


def own_name(caller: Caller) -> str:
    return f"caller:{caller.id}"


def verdict_in(parts: list[Part]) -> tuple[bool, str] | None:
    """Whether a reply approves, and its reason. Anything that is not plain decides nothing."""
    data, said = first_data(parts), yes_or_no(text_of(parts))
    if isinstance(approved := data.get("approve"), bool):
        return (approved, string(data, "reason")) if said in (None, approved) else None
    return (said, "") if said is not None and all(map(is_prose, parts)) else None


def refusal(decision: ev.Decision) -> str:
    if not decision.by:
        return f"declined: {decision.reason}"
    return f"declined by {decision.by}" + (f": {decision.reason}" if decision.reason else "")


def deadline(run: Run) -> float | None:
    """When the open approval expires, if it does."""
    approval = run.pause and run.pause.approval
    if not approval or approval.rule.within is None:
        return None
    return run.approvals[approval.id].at + approval.rule.within


def listing(run: Run, approval: ev.Approval) -> Json:
    """What an inbox shows of it: nothing large."""
    opened = run.approvals[approval.id]
    orders = [call.order for call in run.steps.by_id[opened.step].calls]
    within = approval.rule.within
    return {
        "id": approval.id,
        "agent": opened.agent,
        "tool": orders[0].tool or None,
        "caller": run.accepted.caller.label,
        "step": opened.step,
        "question": (run.question if orders[0].text is None else orders[0].text)[:200],
        "calls": len(orders),
        "approvers": _approvers(approval.rule),
        "opened": timestamp(opened.at),
        "expires": None if within is None else timestamp(opened.at + within),
    }


def shown(
    run: Run, state: StepState, approval: ev.Approval, own: list[Part], attached: Attached
) -> list[Part]:
    """All that a step's calls will send, in words and as data. `own` are the user's parts."""
    agent, orders = state.step.agent, [call.order for call in state.calls]
    calls = [
        {"question": run.question if o.text is None else o.text, "arguments": o.arguments}
        for o in orders
    ]
    data: Json = {"agent": agent, "tool": orders[0].tool or None, **calls[0]}
    data |= {"attach": list(orders[0].attach.values()), "metadata": approval.metadata}
    data |= {"user_parts": list(map(_outline, own)), "approvers": _approvers(approval.rule)}
    if state.step.for_each:
        data["calls"] = calls
    text = "\n\n".join(_words(data, calls, approval.rule, attached))
    return [{"text": _UNSEEN.sub(lambda mark: f"<U+{ord(mark[0]):04X}>", text)}, {"data": data}]


def _words(data: Json, calls: list[Json], rule: ev.Rule, attached: Attached) -> Iterator[str]:
    """Whatever a user or an agent wrote is fenced, so that it cannot pass for our own words."""
    target = escape(".".join(filter(None, [data["agent"], data["tool"]])))
    count = "this call" if len(calls) == 1 else f"these {len(calls)} calls"
    yield f"Approve {count} to {target}?"
    for call in calls:
        if call["question"]:
            yield fenced(call["question"], "text")
        if call["arguments"] is not None:
            yield fenced(pretty(call["arguments"]), "json")
    for name, parts in zip(data["attach"], attached.values(), strict=True):
        yield f"With the result {escape(name)}: {escape(_content(parts))}."
    if data["user_parts"]:
        names = (f"{p['filename'] or p['kind']} ({p['size']} bytes)" for p in data["user_parts"])
        yield f"With the user's {escape(', '.join(names))}."
    if data["metadata"]:
        yield f"With this metadata:\n\n{fenced(pretty(data['metadata']), 'json')}"
    if rule.approvers:
        yield f"It waits for {escape(who(rule))}. Reply no to withdraw it."
    else:
        yield "Reply yes or no."


def _content(parts: list[Part]) -> str:
    """The rows' count and columns, or for a `for_each` only how much there is."""
    rich = [part for part in parts if not is_prose(part)]
    if sum("data" in part for part in rich) > 1:
        return f"{len(parts)} parts"
    return shape_of(parts) if rich else f"{len(text_of(parts))} characters of text"


def _outline(part: Part) -> Json:
    kind = "data" if "data" in part else "file"
    size = file_size(part) if "raw" in part else len(codec.dumps(part.get("data", part)))
    return {"kind": kind, "filename": part.get("filename"), "type": media_type(part), "size": size}


def _approvers(rule: ev.Rule) -> list[str]:
    return list(dict.fromkeys(name for own in rule.approvers for name in own))


def who(rule: ev.Rule) -> str:
    lists = " and also ".join(" or ".join(own) for own in rule.approvers)
    return f"a second person ({lists})" if lists else "the task's caller"
