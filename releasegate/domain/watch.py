"""The watch over one step of a rollout."""

from typing import Literal

from pydantic import AwareDatetime

from releasegate.domain.model import Model


class Interval(Model):
    """One settled interval, as drawn by the console."""

    start: AwareDatetime
    end: AwareDatetime
    percent: int
    canary_total: float = 0
    canary_errors: float = 0
    canary_slow: float | None = None
    baseline_total: float = 0
    baseline_errors: float = 0
    baseline_slow: float | None = None


class Watch(Model):
    percent: int
    began_at: AwareDatetime
    next_look_at: AwareDatetime
    outcome: Literal["waiting", "pass", "fail", "inconclusive"] = "waiting"
    summary: str = "no interval has settled yet"
