"""How a service is built and tested, and which outside builders are trusted."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from releasegate.domain.config.values import PositiveDuration, Section


class Vpc(Section):
    id: str
    subnets: tuple[str, ...] = Field(min_length=1)
    security_groups: tuple[str, ...] = Field(min_length=1)


class Build(Section):
    commands: tuple[str, ...] = Field(min_length=1)
    artifact: str
    image: str | None = None
    architecture: Literal["x86_64", "arm64"] = "x86_64"
    timeout: PositiveDuration = timedelta(minutes=15)
    vpc: Vpc | None = None
    secrets: dict[str, str] = Field(default_factory=dict)  # variable name to Secrets Manager secret


class Suite(Section):
    commands: tuple[str, ...] = ()
    reports: str = ""
    must_pass: tuple[str, ...] = ()


class Builder(Section):
    """`[builders.NAME]`: outside CI, known by its public key or its Sigstore identity."""

    key: str | None = None
    identity: str | None = None
    issuer: str | None = None
    trusted_root: str | None = None
