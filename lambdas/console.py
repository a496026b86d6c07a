"""The console's Lambda: every route of the HTTP API that is not the API's own."""

from functools import cache
from typing import Any

from releasegate.console.app import serve
from releasegate.gate import Gate


@cache
def _gate() -> Gate:
    return Gate.from_environment("console")


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    return serve(_gate(), event)
