"""The action Lambda's one job: take an operation a step further, with at most one effect."""

from collections.abc import Callable
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from releasegate.aws.bucket import artifact_key
from releasegate.controllers import controller_for
from releasegate.controllers.alias import AliasTarget
from releasegate.controllers.base import Controller
from releasegate.controllers.versions import Versions
from releasegate.domain import reconcile
from releasegate.domain.attempt import Status
from releasegate.domain.change import Change
from releasegate.domain.operation import Operation, State
from releasegate.domain.routing import Routing
from releasegate.errors import Refused, Unreachable
from releasegate.gate import Gate
from releasegate.ledger.store import Conflict, retrying
from releasegate.logs import logger
from releasegate.usecases.authorize import authorize_rollback, authorize_step


def dispatch(gate: Gate, operation_id: str) -> None:
    """Safe to call at any time, and from any number of workers."""
    try:
        retrying(lambda: _turn(gate, operation_id))
    except Conflict:
        raise
    except (Unreachable, BotoCoreError, ClientError, HTTPError) as error:
        logger.warning("the operation is held up", cause=(cause := str(error)))
        _record(gate, operation_id, partial(reconcile.inconclusive, why=cause))


def _turn(gate: Gate, operation_id: str, published: str | None = None) -> None:
    change = gate.load(operation_id)
    operation = change.rollout.operation(operation_id)
    if operation is None or operation.settled or operation.finished:
        return
    if published:
        operation = change.edit(operation, stage=operation.stage.but(version=published, busy_until=None))
    place = gate.place(change)
    controller = controller_for(gate, place)
    if not (
        _lookup_allows_another(gate, change, operation, controller) and _is_its_turn(change, operation_id, controller)
    ):
        gate.ledger.commit(change)
        return
    operation = change.operations[-1]
    try:
        routing = _read(change, controller, operation)
        image = None
        if operation.is_rollback:
            authorize_rollback(gate, change, place, operation)
            if routing and change.rollout.share(routing) is None:
                raise Refused(f"someone else has changed the target: {routing.describe()}", "drift")
        elif routing:
            image = authorize_step(gate, change, place, operation, routing)
        if isinstance(controller, AliasTarget) and routing:
            if not operation.is_rollback and operation.stage.version is None:
                _publish(gate, change, operation, controller, image)
                return
            operation = _stage(change, operation, controller, routing, checked=published is not None)
    except Refused as refusal:
        _refuse(change, operation, refusal)
        gate.ledger.commit(change)
        return

    # The commit is conditional on the attempt and its operations being exactly as they were checked.
    if operation.is_rollback:
        change.now = gate.now()
    operation = reconcile.add_send(change, operation, place.target.controller.timeout)
    gate.ledger.commit(change)
    send = operation.sends[-1]
    if gate.now() < send.not_after:
        url = image or gate.bucket.download_url(artifact_key(operation.payload.artifact_digest), 3600)
        reply = controller.send(operation, change.rollout, url, send.not_after)
    else:
        reply = reconcile.Reply("doubt", "its time ran out before it left")
    logger.info("sent", number=send.number, reply=reply.state)
    _record(gate, operation_id, lambda later, stored: reconcile.after_send(later, stored, send.number, reply))


def _lookup_allows_another(gate: Gate, change: Change, operation: Operation, controller: Controller) -> bool:
    if not operation.sends:
        return True
    began = gate.now()
    reply = controller.lookup(operation, change.rollout)
    change.now = gate.now()
    again = reconcile.after_lookup(change, operation, reply, controller.guarantee, began)
    if again:
        change.edit(operation, stage=operation.stage.but(revision=reply.revision))
    return again


def _is_its_turn(change: Change, operation_id: str, controller: Controller) -> bool:
    """Only the latest operation is ever sent, and a rollback not while what it undoes could overtake it."""
    operation = change.operations[-1]
    if operation.operation_id != operation_id or operation.withdrawn:
        return False
    undone = change.rollout.operation(operation.payload.undoes or "")
    if undone and controller.guarantee == "none" and not undone.finished:
        return False
    busy_until = (undone or operation).stage.busy_until
    if busy_until and change.now < busy_until:
        change.edit(operation, check_at=busy_until)
        return False
    return True


def _read(change: Change, controller: Controller, operation: Operation) -> Routing | None:
    """An http controller whose reads keep failing may still take the rollback of a rollout that is under way."""
    try:
        return controller.observe()
    except Unreachable:
        urgent = operation.is_rollback and change.attempt.status is not Status.RELEASED
        if urgent and operation.checks >= reconcile.PATIENCE and not isinstance(controller, AliasTarget):
            return None
        raise


def _publish(gate: Gate, change: Change, operation: Operation, target: AliasTarget, image: str | None) -> None:
    """Publishing takes long and moves no traffic, so authority is checked afresh between it and the send."""
    versions, digest = Versions(target), operation.payload.artifact_digest
    latest = operation.stage.latest or versions.save_latest()
    stage = operation.stage.but(latest=latest, busy_until=gate.now() + target.config.timeout)
    change.edit(reconcile.dispatched(change, operation), stage=stage)
    gate.ledger.commit(change)
    try:
        version = versions.publish(digest, image, change.rollout.baseline)
    except Refused as refusal:
        versions.restore_latest(latest, digest)
        _record(gate, operation.operation_id, partial(_refuse, refusal=refusal, tidy=True))
        return
    except Exception:
        versions.restore_latest(latest, digest)
        raise
    versions.restore_latest(latest, digest)
    retrying(lambda: _turn(gate, operation.operation_id, published=version))


def _stage(change: Change, operation: Operation, target: AliasTarget, routing: Routing, checked: bool) -> Operation:
    """The first send names the revision that was just checked; a later one, that which the lookup saw."""
    versions, digest = Versions(target), operation.payload.artifact_digest
    if operation.is_rollback and (latest := change.operations[0].stage.latest) and not change.operations[0].sends:
        versions.restore_latest(latest, digest)  # in case the worker that published was killed
    if operation.stage.version and not checked:
        versions.check(operation.stage.version, digest, change.rollout.baseline)
    if operation.sends:
        return operation
    return change.edit(operation, stage=operation.stage.but(revision=routing.revision))


def _refuse(change: Change, operation: Operation, refusal: Refused, tidy: bool = False) -> None:
    """`tidy` says that publishing has left nothing behind."""
    why = f"{refusal.code}: {refusal}"
    if operation.settled:
        return
    if operation.is_rollback:
        reconcile.inconclusive(change, reconcile.dispatched(change, operation), why, at_once=True)
    elif operation.state is not State.PREPARED and not operation.sends and (tidy or operation.stage.version):
        change.move(operation, State.FAILED, why, no_effect=True, finished=True)
    elif operation.state is not State.PREPARED:
        change.edit(operation, withdrawn=why)
        change.note("authority_ended", why, operation_id=operation.operation_id)
    elif refusal.code == "window_closed":
        reconcile.inconclusive(change, operation, str(refusal))
    else:
        change.move(operation, State.CANCELLED, why)


def _record(gate: Gate, operation_id: str, edit: Callable[[Change, Operation], object]) -> None:
    def write() -> None:
        change = gate.load(operation_id)
        if operation := change.rollout.operation(operation_id):
            edit(change, operation)
            gate.ledger.commit(change)

    retrying(write)
