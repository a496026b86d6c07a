"""Every check, in the order in which one depends on another."""

from typing import Any

from releasegate.doctor import account, tools
from releasegate.doctor.finding import Findings, guarded, skipped
from releasegate.doctor.model import check_model
from releasegate.doctor.targets import check_targets
from releasegate.domain.config import Config


def checkup(session: Any, config: Config, local: bool) -> Findings:
    """Changes nothing. `session` is None if none could be made, which the caller reports."""
    yield from tools.check_programs()
    if local:
        yield from tools.check_sandbox()
    arn = None
    if session is not None:
        finding, arn = account.check_credentials(session)
        yield finding
    if arn is None:
        yield skipped("account", "bootstrap, stack, subscriptions, secrets, model and targets need credentials")
        return
    _, partition, _, _, number, _ = arn.split(":", 5)
    yield from guarded("bootstrap", account.check_bootstrap(session))
    yield from guarded("stack", account.check_stack(session, config, partition, number))
    yield from guarded("secrets", account.check_secrets(session, config))
    yield from guarded("model", check_model(session, config.agent, local))
    yield from check_targets(session, config, number, local)
