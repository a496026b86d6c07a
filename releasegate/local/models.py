"""Which models a task may use on the local stack."""

from releasegate.errors import Refused
from releasegate.local import sandbox
from releasegate.local.state import State, default_home


def check_model(model: str | None) -> None:
    kind = (model or "script:").partition(":")[0]
    if kind == "script":
        return
    if kind == "bedrock":
        raise Refused(
            f'the model "{model}" needs an AWS account, which the local stack never uses; '
            "pass --model openai:NAME (with agent.base_url for another provider) or --model script:FILE",
            "model_not_local",
        )
    state = State.read(default_home())
    if not (state and state.allow_unsandboxed) and not sandbox.usable():
        raise Refused(
            f'the model "{model}" writes code that the builder would run on this machine with no sandbox; '
            "install bubblewrap, or accept that with `releasegate local up --allow-unsandboxed`",
            "unsandboxed",
        )
