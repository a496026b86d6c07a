"""Stops a stack whose owner died without stopping it: the pipe to this process closes even on SIGKILL."""

import os
import subprocess
import sys
from pathlib import Path

from releasegate.local.processes import MARK, Processes


class Keeper:
    def __init__(self, mark: str, home: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name != MARK},
            cwd=home,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


if __name__ == "__main__":
    sys.stdin.buffer.read()
    Processes(sys.argv[1], Path("logs")).stop()
