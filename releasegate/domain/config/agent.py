"""`[agent]`: the investigator, its model and its budget."""

from pydantic import PositiveInt

from releasegate.domain.config.values import Section, SecureUrl


class Agent(Section):
    model: str | None = None
    base_url: SecureUrl | None = None
    api_key_secret: str | None = None
    max_tokens: PositiveInt = 2_000_000
    investigator: str = "strands"
    investigators: tuple[str, ...] = ()

    @property
    def enabled(self) -> tuple[str, ...]:
        """The investigators to bundle, the default first."""
        return tuple(dict.fromkeys((self.investigator, *self.investigators)))
