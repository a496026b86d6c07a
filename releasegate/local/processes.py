"""Starts, finds and ends a stack's processes.

No process id is stored, since the system may give it to another program. A process is the stack's if its
environment holds the stack's random mark, or if it descends from, or shares the session of, one that does.
"""

import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from releasegate.errors import Unreachable

MARK = "RELEASEGATE_STACK_PROCESS"
START_SECONDS = 120
SAVE_SECONDS = 60  # the emulator writes its state only on a clean stop


def free_port(preferred: int | None = None, taken: Collection[int] = ()) -> int:
    """Chosen below the ephemeral range, so that no outgoing connection takes it while the stack restarts."""
    for port in [*([preferred] if preferred else []), *random.SystemRandom().sample(range(20000, 32000), 200)]:
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("127.0.0.1", port))
            if port not in taken:
                return port
    raise Unreachable("no free port on 127.0.0.1 between 20000 and 32000")


class Processes:
    def __init__(self, mark: str, logs: Path) -> None:
        self._mark, self._logs = mark, logs

    def marked(self, name: str, env: Mapping[str, str]) -> dict[str, str]:
        return {**env, MARK: f"{self._mark}:{name}"}

    def start(
        self, name: str, arguments: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> "subprocess.Popen[bytes]":
        """Run a Python module in a session of its own, out of reach of the terminal's Ctrl-C."""
        with (self._logs / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.marked(name, env),
                cwd=cwd,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # so that it never lingers as a zombie
        return process

    def await_port(self, name: str, process: "subprocess.Popen[bytes]", port: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.returncode is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.05)
        log = self._logs / f"{name}.log"
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
        raise Unreachable(f"the local {name} did not start on port {port}; {log} ends:\n{tail}", "start_failed")

    def leaders(self) -> dict[str, psutil.Process]:
        """The processes that `start` made and that still run, by name."""
        oldest_last = sorted(self._marked(), key=lambda pair: -pair[1].create_time())
        return {name: process for name, process in oldest_last if _session(process) == process.pid}

    def stop(self, names: Collection[str] | None = None) -> None:
        """Ask the leaders to stop, then kill whatever they left. Without `names`, everything."""
        family = self.family(names)
        leaders = [process for name, process in self.leaders().items() if names is None or name in names]
        for process in leaders:
            with suppress(psutil.Error):
                process.terminate()
        _await_end(leaders, SAVE_SECONDS)
        for _ in range(10):  # a process may fork between the search and the kill
            if not (family := {process for process in family | self.family(names) if _alive(process)}):
                return
            for process in family:
                with suppress(psutil.Error):
                    process.kill()  # psutil first checks that the id still names the same process
            _await_end(family, 2)

    def family(self, names: Collection[str] | None = None) -> set[psutil.Process]:
        marked = {process for name, process in self._marked() if names is None or name in names}
        # `cdk` runs in its caller's session, which is not ours to end.
        sessions = {process.pid for process in marked if _session(process) == process.pid}
        found = marked | {process for process in psutil.process_iter() if _session(process) in sessions}
        for process in tuple(found):
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
        return {process for process in found if process.pid != os.getpid() and _alive(process)}

    def _marked(self) -> Iterator[tuple[str, psutil.Process]]:
        for pid in psutil.pids():
            try:
                process = psutil.Process(pid)
                mark, _, name = process.environ().get(MARK, "").partition(":")
            except (psutil.Error, OSError):
                continue
            if mark == self._mark:
                yield name, process


def _session(process: psutil.Process) -> int | None:
    try:
        return os.getsid(process.pid)
    except OSError:
        return None


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _await_end(processes: Iterable[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for process in processes:
        while _alive(process) and time.monotonic() < deadline:
            time.sleep(0.02)
