"""Says where an attempt stands: what is known about production, and what happens next."""

import shlex

from releasegate.domain.attempt import Status
from releasegate.domain.change import Change
from releasegate.domain.config.target import AliasController
from releasegate.domain.operation import Operation
from releasegate.domain.routing import action_for
from releasegate.domain.view import AttemptView, OperationView
from releasegate.errors import NotFound
from releasegate.gate import Gate
from releasegate.usecases.wake import execution_of


def describe(gate: Gate, change: Change, events: bool = True) -> AttemptView:
    attempt, request = change.attempt, change.attempt.request
    watch = change.stored_rollout and change.rollout.watch
    derived = {
        "active": attempt.due_at is not None,
        "approval_url": gate.link(change.id),
        "awaited_action": request and action_for(request.percent),
        "awaited_until": request and request.expires_at,
        "approvals": attempt.votes,
        "execution": execution_of(change),
        "health": watch and watch.summary,
        "production": _production(change),
        "next_step": _next_step(gate, change),
        "manual_rollback": _manual_rollback(gate, change),
        "operations": [_operation(each) for each in change.operations],
        "events": gate.ledger.events(change.id) if events else (),
    }
    return AttemptView.model_validate(dict(attempt) | derived)


def _operation(operation: Operation) -> OperationView:
    return OperationView.model_validate(dict(operation.payload) | dict(operation))


def _production(change: Change) -> str:
    touched = [each for each in change.operations if each.may_have_effect]
    if not touched:
        return "This attempt has not changed production."
    last, rollout = touched[-1], change.rollout
    word = f"on the word of {last.unverified_by}, unverified" if last.unverified_by else "verified"
    if last.done and last.is_rollback:
        claim = f"Production was returned to the baseline ({word})."
    elif change.attempt.status is Status.ROLLED_BACK:
        claim = f"Production was returned to the baseline outside the gate ({change.attempt.reason})."
    elif last.done:
        claim = f"The candidate was given {last.percent}% of traffic ({word})."
    elif last.receipts and not last.settled:
        claim = f'The controller reports {last.action} as "{last.receipts[-1].state}"; it is not verified yet.'
    else:
        claim = f"Production may have changed: {last.action} is {last.state}."
    if rollout.seen is None:
        return claim
    return f"{claim} As first read at {rollout.seen_at:%Y-%m-%d %H:%M:%S} UTC, {rollout.seen.describe()}."


def _next_step(gate: Gate, change: Change) -> str:
    attempt, attention = change.attempt, change.attempt.attention
    if attention and attention.kind == "health":
        return f"An approver decides whether to go on without a verdict, at {gate.link(change.id)}"
    if attention and attention.operation_id:
        return (
            "Check the target, and make sure that the request can no longer arrive. Then: "
            f'releasegate resolve {attention.operation_id} --reason "..."'
        )
    if attention:
        return f"Mend the cause, and the gate goes on by itself: {attention.detail}"
    if attempt.request and not attempt.halt:
        return f"Approve or deny {action_for(attempt.request.percent)} at {gate.link(change.id)}"
    if attempt.due_at:
        return f"Nothing; the gate is at work. To follow it: releasegate watch {change.id}"
    if attempt.status is Status.RELEASED:
        return f'Nothing. To undo it while it is the latest release: releasegate stop {change.id} --reason "..."'
    if attempt.status in (Status.VERIFICATION_FAILED, Status.DENIED, Status.TESTED):
        return "Submit a new change."
    return f"To propose it again: releasegate retry {change.id}"


def _manual_rollback(gate: Gate, change: Change) -> str | None:
    if change.attempt.status is Status.ROLLED_BACK or not any(each.may_have_effect for each in change.operations):
        return None
    try:
        controller = gate.place(change).target.controller
    except NotFound:
        return None
    baseline = change.rollout.baseline
    if not isinstance(controller, AliasController):
        return f"In the system behind {controller.url}, send all traffic to {baseline.digest}"
    return shlex.join(
        [
            *("aws", "lambda", "update-alias", "--function-name", controller.function, "--name", controller.alias),
            *("--function-version", str(baseline.version), "--routing-config", '{"AdditionalVersionWeights":{}}'),
            *(("--region", controller.region) if controller.region else ()),
        ]
    )
