"""A target's `health`: where the numbers come from and how they are judged."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from releasegate.domain.config.values import Duration, PositiveDuration, Section


class Health(Section):
    source: Literal["cloudwatch", "prometheus", "controller"] = "cloudwatch"
    interval: PositiveDuration = timedelta(minutes=1)
    settle: Duration | None = None
    bake: Duration = timedelta(minutes=10)
    deadline: PositiveDuration = timedelta(minutes=30)
    error_ceiling: float = Field(0.01, gt=0, lt=1)
    slow_ms: float | None = Field(None, gt=0)
    on_inconclusive: Literal["roll_back", "ask"] = "roll_back"
    secret: str | None = None

    def check_without_lambda(self) -> None:
        """Raises ValueError if this needs Lambda's own metrics, which an http target does not have."""
        if self.source == "cloudwatch":
            raise ValueError('an http target has no Lambda metrics; set health.source to "controller" or "prometheus"')
