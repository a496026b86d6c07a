"""How attempts end. None ends while it may still have traffic on its candidate, unless an operator says so."""

from typing import Literal

from releasegate.domain import ids
from releasegate.domain.attempt import Attention, Status
from releasegate.domain.change import Change
from releasegate.domain.operation import Operation, Payload, Shipped, State
from releasegate.domain.routing import ROLL_BACK
from releasegate.gate import Gate
from releasegate.workflow.next import AGAIN, DONE, Next


def abandon(gate: Gate, change: Change, status: Status, reason: str) -> Next:
    """End with `status` if nothing was changed, and roll back otherwise."""
    if change.operations and change.operations[-1].state is State.PREPARED:
        change.move(change.operations[-1], State.CANCELLED, reason)
    if not change.operations or not change.rollout.dispatched:
        return end(gate, change, status, reason)
    if change.attempt.status is not Status.RELEASED:
        change.set_status(Status.RELEASING)
    change.amend(request=None, attention=None, reason=f"rolling back: {reason}"[:2000])
    change.amend_rollout(undo_reason=reason[:2000])
    undone = change.rollout.dispatched[-1]
    add_rollback(change, undone.payload.but(action=ROLL_BACK, weight_percent=0, undoes=undone.operation_id), reason, 1)
    return AGAIN


def add_rollback(change: Change, payload: Payload, reason: str, try_number: int) -> Operation:
    """The payload comes from the step that it undoes, so that no later edit of the attempt can misdirect it."""
    payload = payload.but(operation_id=ids.operation_id(change.id, ROLL_BACK, try_number))
    return change.add(Operation(payload=payload, try_number=try_number, created_at=change.now), reason)


def end(gate: Gate, change: Change, status: Status, reason: str | None) -> Next:
    was_released = change.attempt.status is Status.RELEASED
    if change.operations:
        rollout, lock = change.rollout, gate.ledger.lock(change.rollout.target)
        released = change.id if status is Status.RELEASED else rollout.previous_release
        if lock.holder == change.id:
            change.lock = lock.but(holder=None, released=released)
        if was_released or status is Status.RELEASED:
            change.shipped = Shipped(
                target=rollout.target,
                digest=rollout.operations[0].payload.artifact_digest,
                commit=change.attempt.source_commit,
                release_attempt_id=change.id,
                rolled_back=was_released,
                by=change.attempt.requester,
                at=change.now,
            )
            change.add_errand("supersede")
    if status is Status.RELEASED:
        change.tell("released", reason or "")
        change.add_errand("pull_request")
    elif status is Status.ROLLED_BACK:
        change.tell("rolled_back", reason or "")
    elif change.attempt.status is not Status.VERIFYING:
        change.tell("ended", f"{status}: {reason}")
    change.set_status(status, reason)
    return DONE


def flag(
    change: Change,
    kind: Literal["unknown", "health", "rollback_failed", "stuck"],
    detail: str,
    operation: Operation | None = None,
) -> None:
    """Ask for a person, once for each cause."""
    attention = Attention(kind=kind, detail=detail[:2000], operation_id=operation and operation.operation_id)
    before = change.attempt.attention
    if before is None or (before.kind, before.operation_id) != (kind, attention.operation_id):
        change.note("person_needed", detail, operation_id=attention.operation_id)
        change.tell("needs_person", detail)
    change.amend(attention=attention)


def flag_if_unknown(change: Change, operation: Operation) -> None:
    if operation.state is State.UNKNOWN:
        flag(change, "unknown", f"{operation.action} is UNKNOWN: {operation.reason}", operation)
    elif change.attempt.attention and change.attempt.attention.kind == "unknown":
        change.amend(attention=None)
