"""Accounts in the stack's Cognito pool, for the people whom the configuration names by email."""

from collections.abc import Iterator
from typing import Any

from botocore.exceptions import ClientError

from releasegate.domain.config import Config
from releasegate.errors import ReleaseGateError


def people(config: Config) -> list[str]:
    members = (entry for team in config.teams.values() for entry in (*team.approvers, *team.operators, *team.viewers))
    return sorted({entry for entry in members if ":" not in entry})


def invite(cognito: Any, pool_id: str, config: Config) -> Iterator[str]:
    """Yields those who had no account. The password goes only to the address, so signing in proves it."""
    for email in people(config):
        try:
            cognito.admin_create_user(
                UserPoolId=pool_id,
                Username=email,
                UserAttributes=[{"Name": "email", "Value": email}, {"Name": "email_verified", "Value": "true"}],
                DesiredDeliveryMediums=["EMAIL"],
            )
        except ClientError as error:
            if error.response["Error"]["Code"] == "UsernameExistsException":
                continue
            raise ReleaseGateError(
                f"the stack is deployed, but {email} could not be invited: {error}; `deploy` again invites the rest",
                "invitation_failed",
            ) from error
        yield email
