"""What the gate needs of a controller."""

from datetime import datetime
from typing import Protocol

from releasegate.domain.operation import Operation, Rollout
from releasegate.domain.reconcile import Guarantee, Reply
from releasegate.domain.routing import Routing


class Controller(Protocol):
    @property
    def guarantee(self) -> Guarantee: ...

    def observe(self) -> Routing:
        """Raises `Unreachable` if the target cannot be read."""

    def check(self, image: bool = False) -> None:
        """Raises `Refused` if the target cannot take a canary of this kind of artifact."""

    def send(self, operation: Operation, rollout: Rollout, artifact_url: str, not_after: datetime) -> Reply:
        """One request, never repeated."""

    def lookup(self, operation: Operation, rollout: Rollout) -> Reply: ...
