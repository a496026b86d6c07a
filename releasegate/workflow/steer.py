"""An attempt after verification: watch what takes traffic, and go forward only on a verdict."""

from datetime import timedelta

from releasegate.controllers import controller_for
from releasegate.domain import authority
from releasegate.domain.attempt import Status
from releasegate.domain.change import Change
from releasegate.domain.config import Place
from releasegate.domain.operation import Operation, State
from releasegate.domain.routing import Routing
from releasegate.errors import Refused, Unreachable
from releasegate.gate import Gate
from releasegate.metrics import monitor
from releasegate.workflow.approval import await_approval
from releasegate.workflow.endings import abandon, end, flag, flag_if_unknown
from releasegate.workflow.next import AGAIN, Next, drive, pause, wait
from releasegate.workflow.resolution import apply_resolution
from releasegate.workflow.rollback import follow_rollback, undo_release


def steer(gate: Gate, change: Change) -> Next:
    attempt = change.attempt
    rolling_back = bool(change.operations) and change.operations[-1].is_rollback
    if attempt.status is Status.RELEASED and not rolling_back:
        return undo_release(gate, change)
    if attempt.halt and not rolling_back:
        status = Status.DENIED if attempt.halt.kind == "denied" else Status.CANCELLED
        return abandon(gate, change, status, attempt.halt.describe())
    place = gate.place(change)
    if not change.operations:
        return await_approval(gate, change, place)
    routing = _read(gate, change, place)
    if attempt.resolution:
        return apply_resolution(gate, change, place, attempt.resolution, routing)
    if rolling_back:
        return follow_rollback(gate, change, place, routing)
    last = change.operations[-1]
    if last.state in (State.CANCELLED, State.FAILED) or (last.withdrawn and not last.receipts):
        return abandon(gate, change, _ending(last), last.withdrawn or last.reason or last.state)
    if trouble := _watch(gate, change, place, routing):
        return abandon(gate, change, Status.FAILED, trouble)
    if last.state is State.PREPARED:
        return _await_opening(gate, change, place, last)
    if not last.done:
        return _await_verdict(gate, change, place, last, routing)
    if last.percent == 100:
        return end(
            gate, change, Status.RELEASED, last.unverified_by and f"unverified, on the word of {last.unverified_by}"
        )
    return await_approval(gate, change, place)


def _ending(operation: Operation) -> Status:
    if operation.state is not State.CANCELLED:
        return Status.FAILED
    return Status.SUPERSEDED if (operation.reason or "").startswith("baseline_moved") else Status.CANCELLED


def _read(gate: Gate, change: Change, place: Place) -> Routing | None:
    try:
        routing = controller_for(gate, place).observe()
    except (Unreachable, Refused):
        return None
    if (seen := routing.but(healthy=None, revision=None)) != change.rollout.seen:
        change.amend_rollout(seen=seen, seen_at=change.now)
    return routing


def _watch(gate: Gate, change: Change, place: Place, routing: Routing | None) -> str | None:
    """Judge whichever step takes traffic now. Returns the reason to roll back, if there is one."""
    rollout = change.rollout
    sent = [step for step in rollout.dispatched if step.sends]
    if not sent:
        return None
    watch, health, latest = rollout.watch, rollout.plan.health, sent[-1]
    if routing:
        share, watched = rollout.share(routing), watch.percent if watch else 0
        if share is None or share < watched:
            return f"someone else has changed the target: {routing.describe()}"
        if share == latest.percent != watched:
            watch = monitor.begin(gate, place, health, rollout.baseline, latest.percent, routing, watch)
        elif share != watched:
            if health.source == "controller" and routing.healthy is False:
                return f"the controller reports it unhealthy at {share:g}% of traffic"
            routing = None  # traffic is on its way to the next step, and earns neither step any bake time
    if watch is None:
        return None
    if change.now >= watch.next_look_at:
        watch, change.intervals = monitor.look(gate, place, health, rollout.baseline, watch, routing)
    change.amend_rollout(watch=watch)
    step = next(step for step in sent if step.percent == watch.percent)
    if watch.outcome == "fail":
        return f"{step.action} is unhealthy: {watch.summary}"
    may_ask = health.on_inconclusive == "ask" and step.state is not State.VERIFIED
    if watch.outcome == "inconclusive" and not may_ask:
        return f"{step.action} has no verdict at its deadline: {watch.summary}"
    return None


def _await_opening(gate: Gate, change: Change, place: Place, operation: Operation) -> Next:
    """The action Lambda checks all this again. Expiry is seen here too, so that an outage of it holds no lock."""
    opens_at = authority.opening(change.attempt, place, gate.approval_keys, change.now)
    try:
        approvals = [vote.approval for vote in authority.verified(operation.payload.approvals, gate.approval_keys)]
        authority.check_approvals(approvals, change.attempt, operation.action, place, opens_at)
    except Refused as refusal:
        when = f" by {opens_at:%Y-%m-%d %H:%M} UTC, when the target opens" if opens_at > change.now else ""
        return abandon(gate, change, Status.CANCELLED, f"{refusal.code}: {refusal}{when}")
    if opens_at <= change.now:
        change.amend(reason=operation.reason)
        return drive(change, operation)
    change.amend(reason=f"approved, and waiting for the target to open at {opens_at:%Y-%m-%d %H:%M} UTC")
    return wait(change, min(opens_at, change.now + timedelta(minutes=15)))  # a deployment may lift the freeze


def _await_verdict(gate: Gate, change: Change, place: Place, operation: Operation, routing: Routing | None) -> Next:
    flag_if_unknown(change, operation)
    watch, health = change.rollout.watch, change.rollout.plan.health
    judged = watch if watch and watch.percent == operation.percent and operation.finished else None
    confirmed = routing is not None and change.rollout.share(routing) == operation.percent
    if judged and confirmed and judged.outcome == "pass":
        change.move(operation, State.VERIFIED, judged.summary)
        change.amend(attention=None)
        return AGAIN
    if judged and judged.outcome == "inconclusive":
        return _ask_about_health(gate, change, place, operation, judged.summary)
    # Under `none` a rollback would have to wait for the operator anyway, who may yet find that all is well.
    waits_for_operator = operation.state is State.UNKNOWN and controller_for(gate, place).guarantee == "none"
    deadline = (
        (operation.since or change.now) + health.deadline + 2 * (place.target.controller.timeout + authority.SKEW)
    )
    if change.now > deadline and not waits_for_operator and not (judged and judged.outcome == "waiting"):
        return abandon(gate, change, Status.FAILED, f"{operation.action} was not confirmed by its deadline")
    if not operation.finished:
        return drive(change, operation)
    return pause(change, health.interval.total_seconds() if judged else min(health.interval.total_seconds(), 5))


def _ask_about_health(gate: Gate, change: Change, place: Place, operation: Operation, summary: str) -> Next:
    if waiver := authority.find_waiver(change.attempt, gate.approval_keys, "health", operation.operation_id):
        change.edit(operation, unverified_by=waiver.by.name)
        change.note("passed_unverified", waiver.reason, by=waiver.by.name, operation_id=operation.operation_id)
        change.amend(attention=None)
        return AGAIN
    give_up_at = (operation.since or change.now) + change.rollout.plan.health.deadline + place.target.approval.wait
    if change.now >= give_up_at:
        return abandon(gate, change, Status.EXPIRED, f"{operation.action} has no verdict, and nobody answered")
    flag(change, "health", f"{operation.action} has no verdict at its deadline: {summary}", operation)
    return wait(change, give_up_at)
