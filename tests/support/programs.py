import os
import shutil

import pytest


def need(program):
    """The program's path. Without it a user's run skips, and CI fails."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {program}, which is not installed")
    return path
