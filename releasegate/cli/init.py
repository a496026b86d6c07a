"""`releasegate init`."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from releasegate.cli.options import DEFAULT_CONFIG, ConfigFile, Json
from releasegate.cli.output import write, write_json
from releasegate.domain.config import Config
from releasegate.domain.model import explain
from releasegate.errors import BadInput
from releasegate.starter.clone import inspect
from releasegate.starter.recipes import Kind, detect, recipe_for

_TEMPLATE = """\
# The gate's policy. It is deployed with the stack, so changing it takes the right to deploy.

[agent]
# model = "bedrock:MODEL_ID"  # needed by `releasegate run`; or "openai:NAME" with base_url

[teams.{team}]
approvers = {approvers}
callers = ["arn:aws:iam::111122223333:role/ci"]  # who may propose on AWS; on the local stack, you may

[services.{name}]
team = {team}
repository = {repository}
branch = {branch}
{path}# token_secret = "github-token"  # a Secrets Manager secret, for a private repository and for pull requests
protected_paths = {protected}  # a patch may add files here, but not change or delete them

[services.{name}.build]
commands = {build}
artifact = {artifact}

[services.{name}.suites.unit]
commands = {test}
reports = {reports}

[services.{name}.targets."prod/main"]
controller = {{ type = "lambda-alias", function = {function}, alias = "live" }}
steps = [5, 100]
approval = {{ quorum = 1, wait = "24h", valid_for = "2h" }}
health = {{ source = "cloudwatch", bake = "10m", deadline = "30m" }}
"""


def init(
    folder: Annotated[Path, typer.Argument(help="The service's folder in a git repository.")] = Path(),
    name: Annotated[str | None, typer.Option(help="The service's name; its folder's by default.")] = None,
    team: Annotated[str, typer.Option(help="The team that owns it.")] = "owners",
    approver: Annotated[list[str] | None, typer.Option(help="An email; git's user.email by default.")] = None,
    kind: Annotated[Kind | None, typer.Option(help="Detected by default.")] = None,
    repository: Annotated[str | None, typer.Option(help="Its URL or path; the origin remote by default.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing configuration.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Write a configuration for a Python, Maven, Gradle or npm repository."""
    file, folder = config or DEFAULT_CONFIG, folder.resolve()
    if not folder.is_dir():
        raise BadInput(f"{folder}: no such folder")
    clone, kind = inspect(folder), kind or detect(folder)
    recipe = recipe_for(kind, folder)
    name = name or re.sub(r"[^A-Za-z0-9_-]+", "-", folder.name).strip("-_")[:64] or "service"
    location = repository or clone.url or str(clone.root)
    is_url = "://" in location or "@" in location.partition("/")[0]
    text = _TEMPLATE.format(
        name=name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name),
        function=_toml(name),
        team=_toml(team),
        approvers=_toml(approver or [clone.email if "@" in (clone.email or "") else "owner@example.com"]),
        repository=_toml(location if is_url else os.path.relpath(Path(location).resolve(), file.resolve().parent)),
        branch=_toml((is_url and clone.default_branch) or clone.branch),
        path="" if folder == clone.root else f"path = {_toml(folder.relative_to(clone.root).as_posix())}\n",
        protected=_toml(recipe.protected),
        build=_commands(recipe.build),
        artifact=_toml(recipe.artifact),
        test=_commands(recipe.test),
        reports=_toml(recipe.reports),
    )
    text = re.sub(r'\[teams\."([\w-]+)"\]', r"[teams.\1]", text, count=1, flags=re.ASCII)
    try:
        Config.model_validate(tomllib.loads(text))
        with file.open("w" if force else "x", encoding="utf-8") as output:
            output.write(text)
    except ValidationError as error:
        raise BadInput("; ".join(explain(error))) from error
    except FileExistsError as error:
        raise BadInput(f"{file}: exists already; pass --force to replace it, or --config FILE", "exists") from error
    except OSError as error:
        raise BadInput(f"{file}: cannot be written: {error.strerror}") from error

    target = f"{name}/prod/main"
    if as_json:
        write_json({"file": str(file), "kind": kind, "service": name, "target": target, "repository": location})
        return
    option = f" --config {file}" if config else ""
    write(f"Wrote {file} for the {kind} service {name}. The gate reads what is committed in {location}.")
    write(f"Try it:\n  releasegate local up{option}\n  releasegate submit --local --target {target} --wait")
    write("Before `releasegate deploy`, set the team's approvers and callers, and the target's function.")


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)


def _commands(commands: list[str]) -> str:
    return "[\n" + "".join(f"    {_toml(command)},\n" for command in commands) + "]"
