import os
import subprocess
import sys
import time

import psutil
import pytest

from releasegate.errors import Unreachable
from releasegate.local.processes import Processes, free_port

# Its children drop their environment, as builds do; one also leaves the session, and one is orphaned.
SERVER = """
import socket, subprocess, sys, time
sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
subprocess.Popen(sleeper, env={}, start_new_session=True)
subprocess.run([sys.executable, "-c", f"import subprocess; print(subprocess.Popen({sleeper}).pid)"], env={})
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
time.sleep(600)
"""


def alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture
def start(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    made = []

    def start_server(name="server"):
        processes, port = Processes(os.urandom(8).hex(), tmp_path), free_port()
        made.append(processes)
        leader = processes.start(name, ["server", str(port)], os.environ, tmp_path)
        processes.await_port(name, leader, port)
        orphan = psutil.Process(int((tmp_path / f"{name}.log").read_text()))
        return processes, [psutil.Process(leader.pid), *psutil.Process(leader.pid).children(), orphan]

    yield start_server
    for processes in made:
        processes.stop()


def test_stop_ends_unmarked_children_and_orphans_but_not_another_stack(start):
    (ours, started), (_, others) = start("ours"), start("theirs")
    assert len(started) == 3
    assert ours.leaders()["ours"].pid == started[0].pid
    ours.stop()
    assert not any(map(alive, started))
    assert all(map(alive, others))


def test_a_marked_program_in_the_callers_session_takes_no_bystander_with_it(tmp_path):
    processes, sleeper = Processes(os.urandom(8).hex(), tmp_path), [sys.executable, "-c", "input()"]
    with (
        subprocess.Popen(sleeper, stdin=subprocess.PIPE, env=processes.marked("cdk", os.environ)) as marked,
        subprocess.Popen(sleeper, stdin=subprocess.PIPE) as bystander,
    ):
        processes.stop()
        assert marked.wait() < 0
        assert bystander.poll() is None
        bystander.kill()


def test_the_keeper_stops_the_stack_when_its_owner_is_killed(tmp_path):
    mark = os.urandom(8).hex()
    processes = Processes(mark, tmp_path)
    (tmp_path / "idle.py").write_text("import time; time.sleep(600)")
    server = processes.start("idle", ["idle"], os.environ, tmp_path)
    owner = (
        f"import os; from releasegate.local.keeper import Keeper; k = Keeper({mark!r}, '.'); os.kill(os.getpid(), 9)"
    )
    try:
        subprocess.run([sys.executable, "-c", owner], cwd=tmp_path)
        deadline = time.monotonic() + 120
        while server.returncode is None and time.monotonic() < deadline:
            time.sleep(0.05)
        assert server.returncode is not None
    finally:
        processes.stop()


def test_a_server_that_dies_at_once_is_reported_with_its_log(tmp_path):
    processes = Processes(os.urandom(8).hex(), tmp_path)
    process = processes.start("agent", ["no_such_module"], os.environ, tmp_path)
    with pytest.raises(Unreachable, match=r"(?s)local agent did not start.*No module named no_such_module"):
        processes.await_port("agent", process, free_port())
