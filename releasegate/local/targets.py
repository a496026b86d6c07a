"""Stand-ins for the Lambda functions that `lambda-alias` targets name."""

import io
import json
import zipfile
from contextlib import suppress
from typing import Any

from releasegate.domain.config import Config
from releasegate.domain.config.target import AliasController
from releasegate.local import environment
from releasegate.local.state import KEY, State

ROLE = "releasegate-stand-in"
_CODE = 'def handler(event, context):\n    return {"statusCode": 200, "body": "stand-in"}\n'


def ensure_stand_in(state: State, config: Config, controller: AliasController) -> str | None:
    """Says what it had to create. Whatever exists is left as it is."""
    session = environment.session(state, controller.account or KEY)
    functions = session.client("lambda", region_name=controller.region)
    name, created = controller.function, []
    with suppress(functions.exceptions.ResourceNotFoundException):
        functions.get_alias(FunctionName=name, Name=controller.alias)
        return None
    try:
        functions.get_function_configuration(FunctionName=name)
    except functions.exceptions.ResourceNotFoundException:
        functions.create_function(
            FunctionName=name,
            Runtime="python3.13",
            Handler="app.handler",
            Role=_role(session.client("iam")),
            Code={"ZipFile": _archive()},
        )
        created.append(f'function "{name}"')
    version = functions.publish_version(FunctionName=name)["Version"]
    functions.create_alias(FunctionName=name, Name=controller.alias, FunctionVersion=version)
    return " and ".join([*created, f'alias "{controller.alias}"'])


def _role(iam: Any) -> str:
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        iam.create_role(RoleName=ROLE, AssumeRolePolicyDocument=policy)
    return str(iam.get_role(RoleName=ROLE)["Role"]["Arn"])


def _archive() -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(zipfile.ZipInfo("app.py"), _CODE)
    return data.getvalue()
