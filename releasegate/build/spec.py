"""What every service's CodeBuild project is given."""

import base64
import json
from functools import cache
from importlib.resources import files

from releasegate.domain.config.build import Build

_IMAGES = {
    "x86_64": "aws/codebuild/amazonlinux-x86_64-standard:5.0",
    "arm64": "aws/codebuild/amazonlinux-aarch64-standard:3.0",
}
QUEUE_MINUTES = 30
# The environment types of the local builder, which uses the host's tools in place of an image. CodeBuild has neither.
SANDBOXED, UNSANDBOXED = "HOST_BUBBLEWRAP", "HOST"
SANDBOXES = {SANDBOXED: "bubblewrap", UNSANDBOXED: "none"}


def project_name(stack: str, service: str) -> str:
    return f"{stack}-{service}"


def image_of(build: Build) -> str:
    return build.image or _IMAGES[build.architecture]


@cache
def buildspec() -> str:
    """One command that holds the whole script, so that a run takes no code from the commit or from its caller."""
    script = base64.b64encode(files("releasegate.build").joinpath("script.py").read_bytes()).decode()
    command = f"python3 -I -c 'import base64; exec(base64.b64decode(\"{script}\"))'"
    return json.dumps({"version": "0.2", "phases": {"build": {"commands": [command]}}})
