"""Puts the real template on the emulator, with the real CDK CLI."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from releasegate.deployment.cdk import run_cdk
from releasegate.local.state import ACCOUNT, CALLER, State


def deploy(
    state: State, home: Path, config_file: Path, session: Any, env: Mapping[str, str], say: Callable[[str], None]
) -> dict[str, str]:
    """Returns the stack's outputs."""
    assembly, outputs_file = home / "cdk.out", home / "outputs.json"
    if not session.client("ssm").get_parameters(Names=["/cdk-bootstrap/hnb659fds/version"])["Parameters"]:
        say("running cdk bootstrap")
        run_cdk(["bootstrap", f"aws://{ACCOUNT}/{state.region}"], dict(env), config_file, assembly)
    parameters = {
        "Engine": "local",
        "LocalEndpoint": state.endpoint,
        "LocalBuilderEndpoint": state.url("builder"),
        "LocalAgentEndpoint": state.url("agent"),
        "LocalCaller": CALLER,
    }
    arguments = ["deploy", state.name, "--require-approval=never", "--outputs-file", str(outputs_file)]
    arguments += [f"--parameters={name}={value}" for name, value in parameters.items()]
    say("running cdk deploy")
    run_cdk(arguments, dict(env), config_file, assembly)
    outputs: dict[str, str] = json.loads(outputs_file.read_text())[state.name]
    _let_agent_assume(session.client("iam"), outputs["AgentRoleArn"])
    return outputs


def _let_agent_assume(iam: Any, role_arn: str) -> None:
    """On AWS, AgentCore assumes the role on the agent's behalf."""
    statement = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": CALLER}}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam.update_assume_role_policy(RoleName=role_arn.rsplit("/", 1)[-1], PolicyDocument=policy)
