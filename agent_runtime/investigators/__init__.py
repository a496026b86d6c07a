"""An investigator is a module with `investigate(job) -> str` and `PACKAGES`, loaded only when a task asks for it."""

import importlib
from importlib import metadata
from typing import Protocol, cast

from agent_runtime.job import Job
from releasegate.errors import Refused


class Investigator(Protocol):
    PACKAGES: tuple[str, ...]  # the distributions whose versions are recorded on the task

    def investigate(self, job: Job) -> str:
        """Work until the model has nothing more to do, and return its last words."""


def load(name: str) -> Investigator:
    try:
        return cast(Investigator, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
    except ModuleNotFoundError as error:
        raise Refused(
            f'the investigator "{name}" needs the module {error.name}; install releasegate[{name}]', "not_installed"
        ) from error


def versions(investigator: Investigator) -> dict[str, str]:
    return {package: metadata.version(package) for package in investigator.PACKAGES}
