"""AgentCore Runtime's two calls, for the local stack. As on AWS, each session gets a fresh process and disk."""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import urllib3

SESSION_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"
_IDLE_SECONDS = 30


@dataclass
class _Session:
    process: subprocess.Popen[bytes]
    url: str
    disk: str
    invoked_at: float = field(default_factory=time.monotonic)

    def busy(self) -> bool:
        if self.process.poll() is not None:
            return False
        try:
            recent = time.monotonic() - self.invoked_at < _IDLE_SECONDS
            return recent or b"HealthyBusy" in urllib3.request("GET", f"{self.url}/ping", timeout=60).data
        except urllib3.exceptions.HTTPError:
            return True


class Sessions:
    def __init__(self) -> None:
        self._running: dict[str, _Session] = {}
        self._lock = threading.Lock()

    def invoke(self, session_id: str, payload: bytes) -> urllib3.BaseHTTPResponse:
        with self._lock:
            session = self._running[session_id] = self._running.get(session_id) or _start()
            session.invoked_at = time.monotonic()
        headers = {SESSION_HEADER: session_id, "content-type": "application/json"}
        url = f"{session.url}/invocations"
        return urllib3.request("POST", url, body=payload, headers=headers, timeout=120, retries=False)

    def stop(self, session_id: str) -> bool:
        with self._lock:
            session = self._running.pop(session_id, None)
        if session:
            session.process.kill()
            session.process.wait()
            shutil.rmtree(session.disk, ignore_errors=True)
        return session is not None

    def stop_idle(self, everything: bool = False) -> None:
        for session_id, session in list(self._running.items()):
            if everything or not session.busy():
                self.stop(session_id)


def _start() -> _Session:
    """The child inherits a listening socket, so an invocation simply waits until it is up."""
    disk = tempfile.mkdtemp(prefix="releasegate-session-")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "agent_runtime.local", "--session-socket", str(listener.fileno())]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=os.environ | {"TMPDIR": disk}
        )
        return _Session(process, f"http://127.0.0.1:{listener.getsockname()[1]}", disk)


def _run_session(descriptor: int) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    import uvicorn

    from agent_runtime.main import create_app
    from releasegate.local.models import check_model

    server = uvicorn.Server(uvicorn.Config(create_app(check_model), log_level="warning"))
    server.run([socket.socket(fileno=descriptor)])


def serve(port: int) -> None:
    sessions = Sessions()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._answer(200, b'{"status": "Healthy"}')

        def do_POST(self) -> None:
            payload = self.rfile.read(int(self.headers.get("content-length", 0)))
            session_id, call = self.headers.get(SESSION_HEADER, ""), urlsplit(self.path).path.rpartition("/")[2]
            if call == "stopruntimesession" and sessions.stop(session_id):
                self._answer(200, b"{}")
            elif call != "invocations":
                self._fail(404, "ResourceNotFoundException", "no such session or call")
            elif len(session_id) < 33:
                self._fail(400, "ValidationException", "a session id has at least 33 characters")
            else:
                self._invoke(session_id, payload)

        def _invoke(self, session_id: str, payload: bytes) -> None:
            try:
                reply = sessions.invoke(session_id, payload)
            except urllib3.exceptions.HTTPError:
                return self._fail(424, "RuntimeClientError", "the session's process ended; its log has the cause")
            if reply.status != 200:
                return self._fail(
                    424, "RuntimeClientError", f"error {reply.status} from runtime: {reply.data.decode()}"
                )
            return self._answer(200, reply.data)

        def _fail(self, status: int, kind: str, message: str) -> None:
            self._answer(status, json.dumps({"message": message}).encode(), kind)

        def _answer(self, status: int, body: bytes, error: str | None = None) -> None:
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            if error:
                self.send_header("x-amzn-errortype", error)
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        while True:
            time.sleep(5)
            sessions.stop_idle()
    finally:
        sessions.stop_idle(everything=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--session-socket", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.session_socket is None:
        serve(options.port)
    else:
        _run_session(options.session_socket)
