"""`local`: the whole gate on this machine."""

import shlex
from typing import Annotated

import typer

from releasegate.cli.options import DEFAULT_CONFIG, ConfigFile, Json
from releasegate.cli.output import say, write, write_json
from releasegate.local import sandbox
from releasegate.local.stack import LocalStack
from releasegate.local.state import State
from releasegate.local.users import configured_users

local = typer.Typer(add_completion=False, no_args_is_help=True, help="The local stack in $RELEASEGATE_HOME.")
Groups = Annotated[list[str] | None, typer.Option("--group", help="A group to join; may be repeated.")]


@local.command()
def up(
    allow_unsandboxed: Annotated[
        bool, typer.Option("--allow-unsandboxed", help="Run a real model's code even where there is no bubblewrap.")
    ] = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Start the stack in the background, or deploy a changed configuration to it."""
    stack = LocalStack()
    say(f"bringing up the local stack in {stack.home}")
    state = stack.up(config or DEFAULT_CONFIG, allow_unsandboxed, detach=True)
    if not sandbox.usable():
        say("warning: bubblewrap is missing or cannot run here, so builds and suites run with no sandbox")
    users = list(configured_users(stack.config))
    if json:
        write_json(_address(state) | {"users": users, "password": state.password})
        return
    write(f"console   {state.console_url}\nusers     {', '.join(users)}\npassword  {state.password}\n")
    write("Add --local to other commands. To point the AWS CLI or an SDK at this stack:")
    write("\n".join(["  unset AWS_PROFILE AWS_SESSION_TOKEN", *map(_export, state.env.items())]))


@local.command()
def down(config: ConfigFile = None, json: Json = False) -> None:
    """Stop every process of the stack. Its records stay for the next start."""
    stack = LocalStack()
    was_running = bool(stack.pids)
    stack.down()
    if json:
        write_json(_address(State.read(stack.home)) | {"stopped": was_running})
    else:
        write(f"stopped the local stack in {stack.home}" if was_running else f"no stack was running in {stack.home}")


@local.command()
def approve(
    attempt_id: Annotated[str, typer.Argument(metavar="ID")],
    email: Annotated[str, typer.Option("--as", help="The test user's email address.")],
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Sign in as a test user and send the approval form, as a browser would."""
    stack = LocalStack.current()
    client = stack.client()
    before = client.attempt(attempt_id)
    stack.approve(before.release_attempt_id, email)
    if json:
        write_json(client.attempt(before.release_attempt_id))
    else:
        write(f"{email} approved {before.awaited_action} for {before.release_attempt_id}")


@local.command()
def user(email: str, groups: Groups = None, config: ConfigFile = None, json: Json = False) -> None:
    """Add a test user, or add one to groups."""
    stack = LocalStack.current()
    stack.add_user(email, groups or ())
    if json:
        write_json({"email": email.lower(), "password": stack.state.password})
    else:
        write(f"{email.lower()} can sign in with the password {stack.state.password}")


@local.command()
def mail(config: ConfigFile = None, json: Json = False) -> None:
    """Show the emails that the stack would have sent, oldest first."""
    sent = LocalStack.current().mail()
    if json:
        write_json(sent)
        return
    letters = [f"Date: {it.at}\nTo: {', '.join(it.to)}\nSubject: {it.subject}\n\n{it.body}\n" for it in sent]
    write("\n".join(letters) or "no mail yet")


def _address(state: State | None) -> dict[str, object]:
    if state is None or not state.outputs:
        return {"endpoint": None, "console_url": None, "env": {}}
    return {"endpoint": state.endpoint, "console_url": state.console_url, "env": state.env}


def _export(variable: tuple[str, str]) -> str:
    return f"  export {variable[0]}={shlex.quote(variable[1])}"
