"""The base of every model, and the digest that binds one to a signature."""

import hashlib
from typing import Annotated, Any, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

Digest = Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(unknown)}")
        return self.model_copy(update=changes)

    def fingerprint(self) -> str:
        """Defaults are left out, so that a field added by a later version does not change the digest."""
        return digest_of(self.model_dump(mode="json", exclude_defaults=True))


def canonical(value: Any) -> bytes:
    return rfc8785.dumps(value)


def digest_of(value: Any) -> str:
    return digest_of_bytes(canonical(value))


def digest_of_bytes(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def explain(error: ValidationError) -> list[str]:
    """One line for each fault, led by the dotted path of its key."""
    lines = []
    for fault in error.errors():
        path = ".".join(f'"{part}"' if "/" in str(part) else str(part) for part in fault["loc"] if part != "[key]")
        cause = "is required" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
        lines.append(f"{path}: {cause}" if path else cause)
    return lines
