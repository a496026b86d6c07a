"""Random interleavings of people, workers, crashes and a slow network, against the real use cases and ledger.

A worker is a greenlet that stops before and after each ledger or controller call. Dropping it there is a crash.
"""

import os
from collections import Counter
from contextlib import ExitStack, suppress

import greenlet
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from releasegate.domain.requests import Resolve
from releasegate.errors import Forbidden, Refused
from releasegate.usecases import decide, intervene
from tests.support.world import KINDS, OWNER, make_world

which = st.integers(0, 1)


class Releases(RuleBasedStateMachine):
    def __init__(self, kind, reached):
        super().__init__()
        self.exit = ExitStack()
        self.world = world = self.exit.enter_context(make_world())
        self.kind, self.site, self.reached, self.workers = kind, world.sites[kind], reached, [None, None]
        world.configure(kind, approval={"wait": "4m", "valid_for": "90s"})
        self.attempts = [world.awaiting(kind), world.awaiting(kind)]
        self.approved, self.sends = {}, Counter()
        self.halted = set()
        world.outbound = self.outbound

    def outbound(self, name, call):
        parent = greenlet.getcurrent().parent
        if parent:
            parent.switch()
        result = call()
        if name == "transact_write_items":
            self.check_new_sends()
        if parent:
            parent.switch()
        return result

    def read(self):
        outbound, self.world.outbound = self.world.outbound, lambda name, call: call()
        try:
            return self.world.gate("api").ledger.load_many(self.attempts, self.world.clock())
        finally:
            self.world.outbound = outbound

    def check_new_sends(self):
        """Checked against what this test saw people do, not against the gate's own approvals."""
        for change in self.read():
            for operation in change.operations:
                if operation.sends and operation.sends[-1].number > self.sends[operation.operation_id]:
                    self.sends[operation.operation_id] = operation.sends[-1].number
                    if operation.is_rollback:
                        assert (change.id, change.rollout.operation(operation.payload.undoes).action) in self.approved
                    else:
                        age = operation.sends[-1].at - self.approved[change.id, operation.action]
                        assert age.total_seconds() < 90, "sent after its approval expired"
                        assert change.id not in self.halted, "sent after a stop or revocation"

    @initialize(stage=st.sampled_from(["approved", "prepared", "promoting"]), faults=st.lists(
        st.sampled_from(["drop", "delay", "delay", "lose", "refuse", "fail", None]), max_size=4))  # fmt: skip
    def begin(self, stage, faults):
        self.approve(0)
        if stage == "promoting":
            self.world.run(25)
            self.approve(0)
        if stage != "approved":
            self.world.run(act=False)
        self.site.faults = faults

    @rule(index=which)
    def approve(self, index):
        attempt = self.world.attempt(self.attempts[index])
        with suppress(Refused, Forbidden):
            votes = self.world.approve(attempt.release_attempt_id).attempt.votes
            if len(votes) > len(attempt.votes):
                self.approved[attempt.release_attempt_id, votes[-1].action] = self.world.clock()

    @rule(index=which, how=st.sampled_from([decide.stop, decide.revoke, decide.deny]))
    def halt(self, index, how):
        with suppress(Refused):
            how(self.world.gate("console"), self.attempts[index], OWNER, "no")
            self.halted.add(self.attempts[index])

    @rule(slot=which, index=which, act=st.booleans(), calls=st.integers(1, 30), crash=st.sampled_from([0, 0, 0, 1]))
    def work(self, slot, index, act, calls, crash):
        if not self.workers[slot]:
            change = self.world.load(self.attempts[index])
            change = change if change.operations or not act else self.world.load(self.attempts[1 - index])
            name = f"{change.id}-{change.attempt.generation}"
            if act and change.operations:
                self.workers[slot] = greenlet.greenlet(lambda: self.world.act(change.operations[-1].operation_id))
            else:
                self.workers[slot] = greenlet.greenlet(lambda: self.world.step(name))
        for _ in range(calls):
            if not self.workers[slot].dead:
                self.workers[slot].switch()
        if crash and self.workers[slot]:
            self.workers[slot].throw()
            self.reached["crash"] += 1

    @rule(seconds=st.sampled_from([1, 6, 16, 25, 100]), run=st.booleans())
    def time_passes(self, seconds, run):
        self.world.clock.advance(seconds)
        if run:
            self.world.run()

    @precondition(lambda self: self.site.delayed)
    @rule(last=st.booleans())
    def a_delayed_request_lands(self, last):
        self.site.land(-last)
        self.reached["late"] += 1

    @rule(healthy=st.sampled_from([True, True, False, None]), readable=st.sampled_from([True, True, False]))
    def weather(self, healthy, readable):
        self.site.healthy, self.site.readable = healthy, readable

    @invariant()
    def holds(self):
        effects = [effect.operation_id for effect in self.site.effects]
        assert len(effects) == len(set(effects)), "an operation took effect twice"
        assert set(effects) <= self.sends.keys(), "an effect that no committed send explains"
        changes = self.read()
        assert sum(bool(it.operations and it.attempt.due_at and it.attempt.status != "RELEASED") for it in changes) <= 1
        for change in changes:
            for operation in change.operations:
                if operation.payload.undoes in effects and operation.operation_id in effects:
                    assert effects.index(operation.payload.undoes) < effects.index(operation.operation_id)
                if not operation.may_have_effect:
                    assert operation.operation_id not in effects, "an effect that the record denies"
                if operation.state == "VERIFIED" and not operation.is_rollback:
                    assert operation.operation_id in effects, "a claim that the controller denies"
            if change.attempt.status.ended and change.attempt.status != "RELEASED":
                assert self.site.share(change.attempt.candidate_artifact_digest) == 0, "ended, yet takes traffic"

    def teardown(self):
        with self.exit:
            self.site.faults, self.site.healthy, self.site.readable = [], True, True
            for worker in self.workers:
                while worker:
                    worker.switch()
            while self.site.delayed:
                self.a_delayed_request_lands(False)
            self.everything_ends()

    def everything_ends(self):
        world = self.world
        for _ in range(25):
            world.sweep()
            world.run(2)
            self.holds()
            changes = self.read()
            if not any(change.attempt.due_at for change in changes):
                break
            for change in changes:
                attention = change.attempt.attention
                if self.kind == "none" and attention and attention.kind == "unknown":
                    intervene.resolve(world.gate("api"), world.caller, attention.operation_id, Resolve(reason="seen"))
                    self.reached["resolved"] += 1
            world.clock.advance(60)
        assert [change.attempt.due_at for change in changes] == [None, None], [it.attempt.attention for it in changes]
        assert world.gate("api").ledger.lock(f"shop/prod/{self.kind}").holder is None
        for change in changes:
            self.reached[change.attempt.status] += 1
            if change.attempt.status == "RELEASED":
                assert self.site.share(change.attempt.candidate_artifact_digest) == 100


def explore(kind, examples, start):
    reached = Counter()
    machine = seed(int(os.environ.get("RELEASEGATE_SEED", start)))(lambda: Releases(kind, reached))
    chosen = settings(
        max_examples=examples,
        stateful_step_count=25,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=chosen)
    return reached


@pytest.mark.parametrize("kind", KINDS)
def test_no_interleaving_breaks_an_invariant(kind):
    assert explore(kind, 8, start=1)["ROLLED_BACK"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", KINDS)
def test_nor_does_a_longer_search(kind):
    reached = explore(kind, 50, start=2)
    assert all(reached[each] for each in ("crash", "late", "ROLLED_BACK")), reached
