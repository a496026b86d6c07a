"""`[stack]`: how the gate itself is deployed."""

from pydantic import Field

from releasegate.domain.config.values import Section


class Stack(Section):
    name: str = Field("releasegate", pattern=r"^[a-z][a-z0-9-]{0,31}$")
