from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Row:
    """One figure beside its target. `details` holds what it was worked out from."""

    what: str
    figure: str
    target: str
    met: bool
    details: dict[str, Any] = field(default_factory=dict)
