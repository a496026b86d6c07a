"""Loads `releasegate.toml`."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from releasegate.domain.config import Config
from releasegate.domain.model import explain
from releasegate.errors import BadInput
from releasegate.files import read_text

MAX_CONFIG_BYTES = 1_000_000


def load_config(path: Path) -> Config:
    """The result stands alone: relative paths are made absolute, and key files are read into it."""
    if not path.exists():
        raise BadInput(f"{path}: no such file; write one with `releasegate init`, or name one with --config")
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        config = Config.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        hint = "; replace its curly quotes with straight ones" if "\u201c" in text else ""
        raise BadInput(f"{path}: not valid TOML: {error}{hint}") from error
    except ValidationError as error:
        raise BadInput("\n".join(f"{path}: {line}" for line in explain(error))) from error
    return _anchored(config, path.resolve().parent)


def _anchored(config: Config, folder: Path) -> Config:
    def absolute(location: str) -> str:
        return location if "://" in location else str((folder / Path(location).expanduser()).resolve())

    def inline(value: str | None) -> str | None:
        if value is None or value.lstrip().startswith(("-----BEGIN", "{")):
            return value
        return read_text(Path(absolute(value)), MAX_CONFIG_BYTES)

    kind, _, script = (config.agent.model or "").partition(":")
    return config.but(
        agent=config.agent.but(model=f"script:{absolute(script)}") if kind == "script" else config.agent,
        services={name: it.but(repository=absolute(it.repository)) for name, it in config.services.items()},
        builders={
            name: it.but(key=inline(it.key), trusted_root=inline(it.trusted_root))
            for name, it in config.builders.items()
        },
    )
