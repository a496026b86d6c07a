"""Acts on an operator's word about an operation, unless the target itself says otherwise."""

from releasegate.controllers import controller_for
from releasegate.domain.attempt import Resolution, Status
from releasegate.domain.change import Change
from releasegate.domain.config import Place
from releasegate.domain.operation import Operation, State
from releasegate.domain.routing import Routing
from releasegate.gate import Gate
from releasegate.workflow.endings import end
from releasegate.workflow.next import AGAIN, Next


def apply_resolution(gate: Gate, change: Change, place: Place, word: Resolution, routing: Routing | None) -> Next:
    change.amend(resolution=None)
    operation = change.rollout.operation(word.operation_id)
    if operation is None or not change.awaits_operator(operation):
        return _decline(change, word, "it was settled meanwhile")
    seen = _outcome_seen(change, operation, routing)
    outcome = seen if word.outcome == "read-target" else word.outcome
    if outcome is None:
        return _decline(change, word, "the target cannot be read, so say what happened with --outcome")
    if routing and outcome != "abandoned" and outcome != seen:
        return _decline(change, word, f"the target says otherwise: {routing.describe()}")

    why = f"resolved as {outcome} by {word.by}: {word.reason}"
    change.note("resolved", f"{outcome}: {word.reason}", by=word.by, operation_id=word.operation_id)
    change.amend(attention=None)
    if outcome == "abandoned":
        change.close_operations(why)
        return end(gate, change, Status.FAILED, f"the target is left as it is; {why}")
    if operation.state in (State.FAILED, State.PREPARED):
        if outcome == "not-applied":
            return AGAIN
        # Someone rolled back by hand. This operation did not, and its record goes on saying so.
        change.close_operations(why)
        return end(gate, change, Status.ROLLED_BACK, why)
    if outcome == "not-applied":
        # Where a rollback can bar a late request, one is still sent.
        harmless = controller_for(gate, place).guarantee == "none" and not _seen_to_act(change, operation, routing)
        change.move(operation, State.FAILED, why, finished=True, no_effect=harmless)
    else:
        on_word_alone = word.by if operation.is_rollback and routing is None else None
        change.move(operation, State.RUNNING, why, finished=True, since=change.now, unverified_by=on_word_alone)
    return AGAIN


def _outcome_seen(change: Change, operation: Operation, routing: Routing | None) -> str | None:
    if routing is None:
        return None
    share = change.rollout.share(routing)
    if share is None:
        return "abandoned"
    return "applied" if share == operation.percent else "not-applied"


def _seen_to_act(change: Change, operation: Operation, routing: Routing | None) -> bool:
    """Even in part, or only for a while."""
    rollout = change.rollout
    before = max((step.percent for step in rollout.steps if step.done), default=0)
    watched = rollout.watch is not None and rollout.watch.percent == operation.percent
    return bool(operation.receipts) or watched or (routing is not None and rollout.share(routing) != before)


def _decline(change: Change, word: Resolution, why: str) -> Next:
    change.note("resolution_declined", why, by=word.by, operation_id=word.operation_id)
    return AGAIN
