"""`examples/checkout-java` on real JVMs, nginx and Prometheus. It brings its own local stack."""

import importlib
import urllib.request
from pathlib import Path

import pytest

from tests.support.programs import need

EXAMPLE = Path(__file__).parents[2] / "examples" / "checkout-java"


@pytest.mark.slow
def test_the_bad_patch_is_rolled_back_and_the_good_one_promoted(tmp_path, monkeypatch):
    for program in ("javac", "nginx", "prometheus"):
        need(program)
    monkeypatch.syspath_prepend(EXAMPLE)
    run = importlib.import_module("run")
    if not run.JUNIT.exists():
        need(str(run.JUNIT))

    with run.started(tmp_path) as example:
        fleet, effects = example.site.fleet, example.site.controller.effects
        before = fleet.routing()

        unpatched = example.follow(example.stack.client().submit(target=run.TARGET).release_attempt_id, approve=True)
        assert unpatched.status == "VERIFICATION_FAILED" and "slowDownstream" in unpatched.reason
        assert "slowDownstream" in example.stack.browser(run.OWNER).get(unpatched.approval_url).checked().text

        bad = example.follow(example.submit(EXAMPLE / "story" / "bad.patch"), approve=True)
        assert bad.status == "ROLLED_BACK" and "worse than the baseline" in bad.reason
        assert (fleet.routing(), effects) == (before, ["START_CANARY_5_PERCENT", "ROLL_BACK"])
        assert "NullPointerException" in (fleet.folder / "green.log").read_text()
        assert "canary against baseline" in example.stack.browser(run.OWNER).get(bad.approval_url).text

        good = example.follow(example.submit(EXAMPLE / "story" / "good.patch"), approve=True)
        assert (good.status, effects[2:]) == ("RELEASED", ["START_CANARY_5_PERCENT", "PROMOTE_TO_100_PERCENT"])
        assert fleet.routing() == before | {"live_digest": good.candidate_artifact_digest}
        with urllib.request.urlopen(f"{fleet.url('nginx')}/orders/mug?SUMMER") as reply:
            assert reply.read() == b"900"
        processes = list(fleet.processes.values())
    assert len(processes) == 4 and all(each.poll() is not None for each in processes)
