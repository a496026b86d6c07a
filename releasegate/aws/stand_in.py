"""A Lambda function that does nothing, behind an alias: something for a first release to replace."""

import io
import json
import time
import zipfile
from contextlib import suppress
from typing import Any

from releasegate.errors import Unreachable

_CODE = 'def handler(event, context):\n    return {"statusCode": 200, "body": "stand-in"}\n'
_TRUST = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}


def ensure(
    session: Any, function: str, alias: str, role: str, region: str | None = None, boundary: str | None = None
) -> list[str]:
    """Names what it had to create. Whatever exists is left as it is."""
    functions, created = session.client("lambda", region_name=region), []
    with suppress(functions.exceptions.ResourceNotFoundException):
        functions.get_alias(FunctionName=function, Name=alias)
        return []
    try:
        functions.get_function_configuration(FunctionName=function)
    except functions.exceptions.ResourceNotFoundException:
        _create(functions, function, _role(session.client("iam"), role, boundary))
        created.append(f'function "{function}"')
    functions.get_waiter("function_active_v2").wait(FunctionName=function)
    version = functions.publish_version(FunctionName=function)["Version"]
    functions.create_alias(FunctionName=function, Name=alias, FunctionVersion=version)
    return [*created, f'alias "{alias}"']


def delete(session: Any, function: str, role: str) -> None:
    functions, iam = session.client("lambda"), session.client("iam")
    with suppress(functions.exceptions.ResourceNotFoundException):
        functions.delete_function(FunctionName=function)
    with suppress(iam.exceptions.NoSuchEntityException):
        iam.delete_role(RoleName=role)


def _role(iam: Any, name: str, boundary: str | None) -> str:
    """With no permissions at all."""
    policy = json.dumps({"Version": "2012-10-17", "Statement": [_TRUST]})
    limits = {"PermissionsBoundary": boundary} if boundary else {}
    try:
        return str(iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy, **limits)["Role"]["Arn"])
    except iam.exceptions.EntityAlreadyExistsException:
        return str(iam.get_role(RoleName=name)["Role"]["Arn"])


def _create(functions: Any, name: str, role: str) -> None:
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        entry = zipfile.ZipInfo("app.py")
        entry.external_attr = 0o644 << 16  # Lambda runs it as another user
        archive.writestr(entry, _CODE)
    for _ in range(30):  # Lambda takes some seconds to see a new role
        try:
            functions.create_function(
                FunctionName=name,
                Runtime="python3.13",
                Handler="app.handler",
                Role=role,
                Code={"ZipFile": code.getvalue()},
            )
            return
        except functions.exceptions.InvalidParameterValueException as error:
            if "cannot be assumed" not in str(error):
                raise
            time.sleep(2)
    raise Unreachable(f"Lambda still cannot assume {role} after a minute; try again")
