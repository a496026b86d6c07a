"""`[sign_in]`: the console's OpenID Connect provider. Without an issuer it is the stack's own Cognito pool."""

from datetime import timedelta
from typing import Self

from pydantic import model_validator

from releasegate.domain.config.values import PositiveDuration, Section, SecureUrl

MAX_SESSION = timedelta(hours=12)


class SignIn(Section):
    issuer: SecureUrl | None = None
    client_id: str | None = None
    client_secret: str | None = None  # the name of a Secrets Manager secret
    scopes: tuple[str, ...] = ("openid", "email")
    groups_claim: str | None = None  # "cognito:groups" for the stack's own pool, otherwise "groups"
    email_verified_claim: str = "email_verified"
    session: PositiveDuration = timedelta(minutes=30)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if bool(self.issuer) != bool(self.client_id) or (self.client_secret and not self.issuer):
            raise ValueError("set both issuer and client_id, or leave the client out to use the stack's Cognito pool")
        if "openid" not in self.scopes:
            raise ValueError('scopes must include "openid"')
        if self.session > MAX_SESSION:
            raise ValueError('session may be at most "12h", since a session outlives a change of groups')
        return self
