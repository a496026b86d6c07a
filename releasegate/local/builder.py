"""The local build service: the three calls of CodeBuild's API that the gate uses, served on loopback."""

import argparse
import contextlib
import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from releasegate.errors import NotFound, Refused
from releasegate.local import sandbox
from releasegate.local.runner import Runner

_MAX_REQUEST_BYTES = 1_000_000


class BuildServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, runner: Runner) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.runner = runner

    def answer(self, call: str, request: dict[str, Any]) -> dict[str, Any]:
        if call == "StartBuild":
            if extra := request.keys() - {"projectName", "environmentVariablesOverride", "idempotencyToken"}:
                raise Refused(f"the local builder does not support {', '.join(sorted(extra))}")
            variables, token = request.get("environmentVariablesOverride", []), request.get("idempotencyToken")
            return {"build": self.runner.start(request["projectName"], variables, token)}
        if call == "StopBuild":
            return {"build": self.runner.stop(request["id"])}
        if call == "BatchGetBuilds":
            found = {}
            for run_id in request["ids"]:
                with contextlib.suppress(NotFound):
                    found[run_id] = self.runner.record(run_id)
            return {"builds": [*found.values()], "buildsNotFound": [it for it in request["ids"] if it not in found]}
        raise Refused(f"the local builder does not serve {call}")


class _Handler(BaseHTTPRequestHandler):
    server: BuildServer

    def do_GET(self) -> None:
        self._reply(200, {"sandboxed": self.server.runner.sandboxed})

    def do_POST(self) -> None:
        try:
            size = int(self.headers.get("Content-Length", 0))
            # A web page can reach loopback too, but never without naming its origin.
            if "Origin" in self.headers or not 0 <= size <= _MAX_REQUEST_BYTES:
                raise Refused("not a request from an AWS client")
            call = self.headers.get("X-Amz-Target", "").rpartition(".")[2]
            self._reply(200, self.server.answer(call, json.loads(self.rfile.read(size))))
        except NotFound as error:
            self._reply(400, {"__type": "ResourceNotFoundException", "message": str(error)})
        except (Refused, ValueError, KeyError) as error:
            self._reply(400, {"__type": "InvalidInputException", "message": str(error)})

    def _reply(self, status: int, document: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/x-amz-json-1.1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Polling would fill the log."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--allow-unsandboxed", action="store_true")
    options = parser.parse_args()
    runner = Runner(options.home, sandbox.usable(), options.allow_unsandboxed)
    with BuildServer(options.port, runner) as server:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: threading.Thread(target=server.shutdown).start())
        server.serve_forever(0.1)
    runner.close()


if __name__ == "__main__":
    main()
