"""One turn of an attempt's execution: read the record, take a step, commit, say what comes next."""

import math
from datetime import timedelta
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from releasegate.domain.attempt import Status
from releasegate.domain.change import Change
from releasegate.errors import ReleaseGateError, Unreachable
from releasegate.gate import Gate
from releasegate.ledger.store import Conflict, retrying
from releasegate.logs import logger
from releasegate.usecases import wake
from releasegate.workflow.endings import end, flag
from releasegate.workflow.next import DONE, Next
from releasegate.workflow.qualify import qualify
from releasegate.workflow.steer import steer

MAX_TURNS = 1000  # a turn adds under 20 of the 25,000 events that an execution may have
HEARTBEAT = timedelta(minutes=2)
PATIENCE = timedelta(minutes=2)


def advance(gate: Gate, attempt_id: str, execution: str, turn: int) -> dict[str, Any]:
    def take_turn() -> tuple[Next, Change]:
        change = gate.load(attempt_id)
        if execution != wake.execution_of(change) or change.attempt.due_at is None:
            return DONE, change
        if turn >= MAX_TURNS:
            return DONE, wake.commit_and_wake(gate, change, replace=True)
        try:
            step = _step(gate, change)
        except (ReleaseGateError, BotoCoreError, ClientError) as error:
            logger.warning("the turn failed", cause=str(error))
            change = Change(*change.as_read, gate.now())
            step = _troubled(gate, change, error)
        _schedule(change, step)
        stored = gate.ledger.commit(change)
        for errand in change.errands:
            wake.enqueue(gate, "errand", id=errand.errand_id)
        return step, stored

    step, stored = retrying(take_turn)
    seconds = math.ceil((step.until - gate.now()).total_seconds()) if step.until else 0
    return {
        "id": attempt_id,
        "turn": turn + 1,
        "next": step.kind,
        "seconds": max(seconds, 0),
        "operation_id": step.operation_id,
        "version": stored.attempt.version,
    }


def _step(gate: Gate, change: Change) -> Next:
    if change.attempt.troubled_since:
        attention = change.attempt.attention
        change.amend(troubled_since=None, attention=attention if attention and attention.operation_id else None)
    return qualify(gate, change) if change.attempt.status is Status.VERIFYING else steer(gate, change)


def _troubled(gate: Gate, change: Change, error: Exception) -> Next:
    """An attempt that holds nothing may fail. One that holds a target keeps trying, and a person is told."""
    if isinstance(error, Conflict):
        raise error
    attempt = change.attempt
    passing = isinstance(error, Unreachable) or not isinstance(error, ReleaseGateError)
    since = attempt.troubled_since or change.now
    given_up = not passing or change.now - since > PATIENCE
    if not change.operations:
        if attempt.halt:
            return end(gate, change, Status.CANCELLED, attempt.halt.describe())
        if attempt.status is Status.VERIFYING and given_up:
            return end(gate, change, Status.VERIFICATION_FAILED, str(error))
        if not passing:
            return end(gate, change, Status.CANCELLED, str(error))
    change.amend(troubled_since=since, reason=f"trying again: {error}"[:2000])
    if given_up and attempt.attention is None:
        flag(change, "stuck", str(error))
    return Next("sleep", change.now + min(timedelta(seconds=1) + (change.now - since) / 2, timedelta(minutes=1)))


def _schedule(change: Change, step: Next) -> None:
    """`due_at` is the time to wake a parked attempt, and the last sign of life of any other."""
    due_at = change.attempt.due_at
    if step.kind == "done":
        due_at = None
    elif step.kind == "park":
        due_at = step.until
    elif due_at is None or not change.now - HEARTBEAT < due_at <= change.now:
        due_at = change.now
    change.amend(due_at=due_at, parked=step.kind == "park", task_token=None)
