"""Sees a rollback through. The target stays locked until it is verified or an operator speaks."""

from datetime import timedelta

from releasegate.controllers import controller_for
from releasegate.domain.attempt import Status
from releasegate.domain.change import Change
from releasegate.domain.config import Place
from releasegate.domain.operation import Operation, State
from releasegate.domain.routing import Routing
from releasegate.gate import Gate
from releasegate.usecases.intervene import why_unstoppable
from releasegate.workflow.endings import abandon, add_rollback, end, flag, flag_if_unknown
from releasegate.workflow.next import AGAIN, DONE, Next, drive, pause, wait

MAX_TRIES = 20  # keeps the rollout within DynamoDB's item size
_GRACE = timedelta(minutes=1)


def undo_release(gate: Gate, change: Change) -> Next:
    halt, lock = change.attempt.halt, gate.ledger.lock(change.rollout.target)
    if halt is None:
        return DONE
    if refusal := why_unstoppable(gate, change):
        change.amend(halt=None)
        change.note("stop_refused", refusal)
        return DONE
    change.lock = lock.but(holder=change.id)
    return abandon(gate, change, Status.ROLLED_BACK, halt.describe())


def follow_rollback(gate: Gate, change: Change, place: Place, routing: Routing | None) -> Next:
    rollout, rollback = change.rollout, change.operations[-1]
    undone = rollout.operation(rollback.payload.undoes or "")
    if undone and not undone.finished and controller_for(gate, place).guarantee == "none":
        if undone.state is not State.UNKNOWN and change.now - rollback.created_at > _GRACE:
            flag(change, "stuck", f"the rollback waits for {undone.action}, which is still {undone.state}", undone)
        else:
            flag_if_unknown(change, undone)
        return drive(change, undone)
    if rollback.state is State.FAILED:
        return _try_again(change, rollback)
    if rollback.finished and not rollback.done and routing and rollout.share(routing) == 0:
        rollback = change.move(rollback, State.VERIFIED, routing.describe())
    if rollback.done:
        change.close_operations(f"undone by {rollback.operation_id}: {rollout.undo_reason}")
        return end(gate, change, Status.ROLLED_BACK, rollout.undo_reason)

    waited = change.now - (rollback.since or rollback.created_at)
    overdue = waited > rollout.plan.health.deadline + place.target.controller.timeout
    if overdue and rollback.finished:
        seen = routing.describe() if routing else "the target cannot be read"
        rollback = change.move(rollback, State.UNKNOWN, f"the controller says that it succeeded, but {seen}")
    if rollback.state is not State.UNKNOWN and (overdue or rollback.checks > 3):
        flag(change, "stuck", f"{rollback.action} is still {rollback.state}: {rollback.reason or 'no end'}", rollback)
    else:
        flag_if_unknown(change, rollback)
    return pause(change, min(1 + waited.total_seconds() / 4, 60)) if rollback.finished else drive(change, rollback)


def _try_again(change: Change, failed: Operation) -> Next:
    flag(change, "rollback_failed", f"try {failed.try_number} of {failed.action} failed: {failed.reason}", failed)
    if failed.try_number >= MAX_TRIES:
        return pause(change, 86400)
    again_at = failed.created_at + timedelta(seconds=min(3 ** (failed.try_number - 1), 900))
    if change.now < again_at:
        return wait(change, again_at)
    again = add_rollback(change, failed.payload, f"try {failed.try_number + 1}", failed.try_number + 1)
    # The request that an operator must now rule out is the new one.
    change.amend(attention=change.attempt.attention and change.attempt.attention.but(operation_id=again.operation_id))
    return AGAIN
