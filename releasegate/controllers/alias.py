"""The `lambda-alias` controller. The alias's revision makes a repeated or late update fail."""

import base64
from datetime import datetime
from typing import Any, Literal

from botocore.exceptions import BotoCoreError, ClientError

from releasegate.domain import ids
from releasegate.domain.authority import require
from releasegate.domain.config.target import AliasController
from releasegate.domain.operation import Operation, Rollout
from releasegate.domain.reconcile import Reply
from releasegate.domain.routing import Routing
from releasegate.errors import Refused, Unreachable
from releasegate.gate import Gate

MARKER = "releasegate "
_REFUSALS = ("InvalidParameterValueException", "ResourceNotFoundException", "AccessDeniedException")
_SETTINGS = (
    *("Role", "Handler", "Runtime", "Architectures", "MemorySize", "Timeout", "EphemeralStorage", "Environment"),
    *("Layers", "VpcConfig", "DeadLetterConfig", "KMSKeyArn", "FileSystemConfigs", "TracingConfig", "LoggingConfig"),
    "ImageConfigResponse",
)


def code_digest(configuration: dict[str, Any]) -> str:
    """Lambda gives a zip's hash in base64, and an image's in hex."""
    value = configuration["CodeSha256"]
    return f"sha256:{value if len(value) == 64 else base64.b64decode(value).hex()}"


def require_same_settings(one: dict[str, Any], live: dict[str, Any]) -> None:
    """A version captures the settings of $LATEST, and nobody approved a change to those."""
    differing = [name for name in _SETTINGS if (one.get(name) or None) != (live.get(name) or None)]
    require(
        not differing,
        "settings_differ",
        f"{one['FunctionName']}:{one['Version']} differs from the live version {live['Version']} in "
        f"{', '.join(differing)}; release that change through your pipeline first, or undo it",
    )


class AliasTarget:
    guarantee: Literal["dedup"] = "dedup"

    def __init__(self, gate: Gate, config: AliasController) -> None:
        self.gate, self.config = gate, config
        self._name = f"{config.function}:{config.alias}"

    def read(self, call: str, **arguments: Any) -> dict[str, Any]:
        try:
            client = self.gate.target_client(self.config, "lambda")
            return dict(getattr(client, call)(FunctionName=self.config.function, **arguments))
        except (BotoCoreError, ClientError) as error:
            missing = isinstance(error, ClientError) and error.response["Error"]["Code"] == "ResourceNotFoundException"
            if missing:
                raise Refused(f"the Lambda alias {self._name} does not exist: {error}", "no_alias") from error
            raise Unreachable(f"the Lambda alias {self._name} cannot be read: {error}", "target_unreadable") from error

    def version(self, version: str | None) -> dict[str, Any]:
        return self.read("get_function_configuration", Qualifier=version)

    def observe(self) -> Routing:
        alias = self.read("get_alias", Name=self.config.alias)
        canary, weight = next(iter(_weights(alias).items()), (None, 0))
        return Routing(
            live_digest=code_digest(self.version(alias["FunctionVersion"])),
            live_version=alias["FunctionVersion"],
            canary_digest=canary and code_digest(self.version(canary)),
            canary_version=canary,
            canary_percent=round(weight * 100, 4),
            revision=alias["RevisionId"],
        )

    def check(self, image: bool = False) -> None:
        version = self.read("get_alias", Name=self.config.alias)["FunctionVersion"]
        advice = "publish a version and point the alias at it"
        require(
            version != "$LATEST", "alias_on_latest", f"{self._name} is on $LATEST, which takes no weights; {advice}"
        )
        live = self.version(version)
        wanted = "Image" if image else "Zip"
        require(live.get("PackageType", "Zip") == wanted, "wrong_package", f"{self._name} takes no {wanted} artifact")
        require_same_settings(self.version("$LATEST"), live)

    def send(self, operation: Operation, rollout: Rollout, artifact_url: str, not_after: datetime) -> Reply:
        version, weights = _goal(operation, rollout)
        try:
            client = self.gate.target_client(self.config, "lambda", once=self.config.timeout.total_seconds())
            alias = client.update_alias(
                FunctionName=self.config.function,
                Name=self.config.alias,
                FunctionVersion=version,
                RoutingConfig={"AdditionalVersionWeights": weights},
                Description=MARKER + operation.operation_id,
                RevisionId=operation.stage.revision,
            )
        except BotoCoreError as error:
            return Reply("doubt", str(error))
        except ClientError as error:
            code = error.response["Error"]["Code"]
            # A rollback may have lost the race to a late send of its own attempt, which a lookup will show.
            stale = code == "PreconditionFailedException" and not operation.is_rollback
            return Reply("refused" if stale or code in _REFUSALS else "doubt", str(error))
        return _receipt(alias)

    def lookup(self, operation: Operation, rollout: Rollout) -> Reply:
        try:
            alias = self.read("get_alias", Name=self.config.alias)
        except (Refused, Unreachable) as error:
            return Reply("doubt", str(error))
        marked = alias.get("Description", "").removeprefix(MARKER)
        if marked == operation.operation_id:
            if (alias["FunctionVersion"], _weights(alias)) == _goal(operation, rollout):
                return _receipt(alias)
        elif alias["RevisionId"] == operation.stage.revision or (
            operation.is_rollback and ids.attempt_of(marked) == ids.attempt_of(operation.operation_id)
        ):
            return Reply("absent", "the alias does not show it", alias["RevisionId"])
        return Reply("conflict", f"someone else has changed {self._name}")


def _weights(alias: dict[str, Any]) -> dict[str, float]:
    weights = (alias.get("RoutingConfig") or {}).get("AdditionalVersionWeights") or {}
    return {version: weight for version, weight in weights.items() if weight}


def _goal(operation: Operation, rollout: Rollout) -> tuple[str | None, dict[str | None, float]]:
    if operation.is_rollback:
        return rollout.baseline.version, {}
    if operation.percent == 100:
        return operation.stage.version, {}
    return rollout.baseline.version, {operation.stage.version: operation.percent / 100}


def _receipt(alias: dict[str, Any]) -> Reply:
    return Reply("succeeded", f"{alias['AliasArn']} revision {alias['RevisionId']}")
