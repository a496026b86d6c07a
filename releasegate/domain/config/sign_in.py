"""`[sign_in]`: the console's OpenID Connect provider. Without an issuer it is the stack's own Cognito pool."""

from datetime import timedelta

from releasegate.domain.config.values import PositiveDuration, Section, SecureUrl


class SignIn(Section):
    issuer: SecureUrl | None = None
    client_id: str | None = None
    client_secret: str | None = None  # the name of a Secrets Manager secret
    groups_claim: str = "cognito:groups"
    session: PositiveDuration = timedelta(minutes=30)
