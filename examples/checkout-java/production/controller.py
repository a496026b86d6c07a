"""An `http` controller with the guarantee "dedup": a repeated PUT has no second effect.

It remembers operations in memory, which is enough only because the fleet ends when it does. One that outlives its
process must store each operation before it answers.
"""

import hmac
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

from production.fleet import DIRECT, Fleet

MAX_BODY_BYTES = 1_000_000


class Controller:
    def __init__(self, fleet: Fleet, target: str) -> None:
        self.fleet, self.target = fleet, target
        self.operations: dict[str, dict] = {}
        self.undone: set[str] = set()
        self.effects: list[str] = []  # the action of each change of routing
        self.lock = threading.Lock()
        self.worker = ThreadPoolExecutor(1)  # one change at a time, in the order of acceptance

    def answer(self, method: str, path: str, body: bytes) -> tuple[int, dict]:
        collection, _, name = path.lstrip("/").partition("/")
        if (method, collection) == ("PUT", "operations"):
            try:
                return self.accept(name, json.loads(body))
            except (ValueError, KeyError, TypeError) as error:
                return 400, {"error": f"not an operation: {error!r}"}
        if (method, collection) == ("GET", "operations") and name in self.operations:
            return 200, self.operations[name]
        if (method, collection, name) == ("GET", "targets", self.target):
            return 200, self.fleet.routing() | {"healthy": None}
        return 404, {"error": "not found"}

    def accept(self, operation_id: str, order: dict) -> tuple[int, dict]:
        percent, digests = int(order["weight_percent"]), (order["artifact_digest"], order["baseline_digest"])
        forward = "PROMOTE_TO_100_PERCENT" if percent == 100 else f"START_CANARY_{percent}_PERCENT"
        if (order["protocol"], order["operation_id"], order["target"]) != (1, operation_id, self.target):
            return 422, {"error": "another protocol, operation or target"}
        if order["action"] != "ROLL_BACK" and (order["action"] != forward or not 0 < percent <= 100):
            return 422, {"error": "the action and the weight disagree"}
        if not all(re.fullmatch(r"sha256:[0-9a-f]{64}", digest) for digest in digests):
            return 422, {"error": "not a SHA-256 digest"}
        with self.lock:
            if operation_id in self.undone:
                return 422, {"error": "this operation was rolled back"}
            if operation_id not in self.operations:
                if order.get("undoes"):
                    self.undone.add(order["undoes"])
                self.operations[operation_id] = {"state": "accepted", "receipt": "queued"}
                self.worker.submit(self.carry_out, operation_id, order)
            return 200, self.operations[operation_id]

    def carry_out(self, operation_id: str, order: dict) -> None:
        self.operations[operation_id] = {"state": "running", "receipt": "starting a JVM"}
        try:
            self.change(operation_id, order)
        except Exception as error:  # whatever it was, the gate must hear of it
            self.operations[operation_id] = {"state": "failed", "receipt": str(error)[:300]}
        else:
            self.operations[operation_id] = {"state": "succeeded", "receipt": f"nginx reload {len(self.effects)}"}

    def change(self, operation_id: str, order: dict) -> None:
        fleet, candidate, baseline = self.fleet, order["artifact_digest"], order["baseline_digest"]
        wanted = baseline if order["action"] == "ROLL_BACK" else candidate
        if not fleet.has(wanted) and wanted == candidate and order["artifact_url"].startswith(("http://", "https://")):
            with DIRECT.open(order["artifact_url"], timeout=30) as download:
                fleet.store(download.read())
        if not fleet.has(wanted):
            raise ValueError(f"no artifact has the digest {wanted}")
        fleet.run(wanted, beside=fleet.routing()["live_digest"])
        with self.lock:
            if operation_id in self.undone:
                raise ValueError("halted by its rollback")
            if order["action"].startswith("START_CANARY"):
                fleet.route(baseline, candidate, int(order["weight_percent"]))
            else:
                fleet.route(wanted)
            self.effects.append(order["action"])


def handler(controller: Controller, token: str) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def serve(self) -> None:
            length = self.headers.get("Content-Length", "0")
            if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
                return self.send_error(400)
            body = self.rfile.read(int(length))
            offered = self.headers.get("Authorization", "").encode()
            if self.command == "PUT" and not hmac.compare_digest(offered, f"Bearer {token}".encode()):
                return self.send_error(403)
            status, answer = controller.answer(self.command, unquote(self.path), body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
            return None

        do_GET = do_PUT = serve

        def log_message(self, *_: object) -> None:
            pass

    return Handler
