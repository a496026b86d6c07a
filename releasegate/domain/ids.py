"""Identifiers. Those of operations, executions and sessions contain their record's, so none needs an index."""

import re
import secrets

from releasegate.domain.model import digest_of


def new_attempt_id(seed: object = None) -> str:
    """The same seed gives the same id, which makes a repeated request harmless."""
    return f"ra-{_hex(seed)}"


def new_task_id(seed: object = None) -> str:
    return f"task-{_hex(seed)}"


def operation_id(attempt_id: str, action: str, try_number: int) -> str:
    return f"op-{attempt_id.removeprefix('ra-')}-{_hex([attempt_id, action, try_number])[:12]}"


def execution_name(attempt_id: str, generation: int) -> str:
    return f"{attempt_id}-{generation}"


def attempt_of(any_id: str) -> str | None:
    """The attempt that an attempt id, operation id, execution name or execution ARN belongs to."""
    found = re.fullmatch(r"(?:arn:\S+:)?(?:ra|op)-([0-9a-f]{16})(?:-[0-9a-f]+)?", any_id)
    return f"ra-{found[1]}" if found else None


def task_of(any_id: str) -> str | None:
    """The task that a task id or a provider session id (the task's id, a dash, and more) belongs to."""
    found = re.fullmatch(r"(task-[0-9a-f]{16})(?:-[0-9a-z-]+)?", any_id)
    return found[1] if found else None


def _hex(seed: object) -> str:
    return secrets.token_hex(8) if seed is None else digest_of(seed)[-16:]
