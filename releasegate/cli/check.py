"""`releasegate check`."""

from releasegate.cli.options import DEFAULT_CONFIG, ConfigFile, Json
from releasegate.cli.output import write, write_json, write_table
from releasegate.config_file import load_config


def check(as_json: Json = False, config: ConfigFile = None) -> None:
    """Validate the configuration."""
    parsed = load_config(config or DEFAULT_CONFIG)
    if as_json:
        write_json(parsed)
        return
    write(f"{config or DEFAULT_CONFIG} is valid.")
    write_table(
        ("Target", "Team", "Controller", "Steps", "Quorum", "Suites", "Health"),
        (
            (
                place.name,
                place.service.team,
                place.target.controller.type,
                ", ".join(f"{step}%" for step in place.target.steps),
                place.target.approval.quorum,
                ", ".join(place.suites),
                place.target.health.source,
            )
            for place in parsed.places()
        ),
    )
