"""A person approves one exact artifact for one named action, and that action happens at most once."""

from typing import TYPE_CHECKING, Any

from releasegate.errors import ReleaseGateError

if TYPE_CHECKING:
    from releasegate.client import Client

__all__ = ["Client", "ReleaseGateError", "__version__"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and the Lambdas do not pay for it.
    if name == "Client":
        from releasegate.client import Client

        return Client
    raise AttributeError(name)
