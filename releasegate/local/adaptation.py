"""A team's own configuration names things that exist only in its AWS account or at its identity provider."""

from releasegate.domain.config import Config
from releasegate.domain.config.sign_in import SignIn


def for_local(config: Config) -> Config:
    """Policy is left as it is."""
    stack = config.stack.but(domain=None, permissions_boundary=None, restored_tables=None)
    return config.but(stack=stack, sign_in=SignIn() if config.sign_in.issuer else config.sign_in)
