"""A person approves one exact artifact for one named action, and that action happens at most once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from releasegate.errors import ReleaseGateError

if TYPE_CHECKING:
    from releasegate.client import Client
    from releasegate.domain.task import Continuation, TaskRequest

__all__ = ["Client", "Continuation", "ReleaseGateError", "TaskRequest", "__version__"]
__version__ = "0.1.0"
_HOMES = {"Client": "client", "Continuation": "domain.task", "TaskRequest": "domain.task"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and the Lambdas do not pay for them.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"releasegate.{_HOMES[name]}"), name)
