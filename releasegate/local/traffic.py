"""Traffic for a Lambda alias on the local stack, which stores weights but neither routes nor counts by version.

Each second this reads the alias, splits requests by its weights, runs each version's downloaded code in a worker
process, and publishes what happened as Lambda's own per-version metrics. The code runs with the user's rights and no
sandbox, so this is for the example service, whose every change is a file of this project.
"""

import contextlib
import io
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import urllib3
from botocore.exceptions import BotoCoreError, ClientError

from releasegate.aws.bucket import Bucket, artifact_key
from releasegate.controllers.alias import code_digest
from releasegate.domain.model import digest_of_bytes
from releasegate.errors import ReleaseGateError, Unreachable
from releasegate.local.stack import LocalStack


@dataclass
class Served:
    """What one version has done so far. `digest` is that of the bytes that ran."""

    digest: str
    requests: int = 0
    errors: int = 0


class Traffic:
    def __init__(self, stack: LocalStack, function: str, alias: str, requests: Sequence[Any], rate: int = 2000) -> None:
        """`rate` is in requests a second, each drawn from `requests`."""
        self.function, self.alias, self.requests, self.rate = function, alias, requests, rate
        self.served: dict[str, Served] = {}
        self.last_split: dict[str, int] = {}  # requests by version in the latest second
        self.problem: str | None = None  # why the latest second published nothing
        session = stack.session()
        self._bucket = Bucket(session.client("s3"), stack.state.outputs["Bucket"])
        self._lambda, self._cloudwatch = session.client("lambda"), session.client("cloudwatch")
        self._workers: dict[str, subprocess.Popen[str]] = {}
        self._random = random.Random(0)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._folder = tempfile.TemporaryDirectory(prefix="releasegate-traffic-")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(5)
        for version in list(self._workers):
            self._retire(version)
        self._folder.cleanup()

    def tick(self) -> None:
        """One second's requests."""
        alias = self._lambda.get_alias(FunctionName=self.function, Name=self.alias)
        weights = (alias.get("RoutingConfig") or {}).get("AdditionalVersionWeights") or {}
        split = {version: round(self.rate * weight) for version, weight in weights.items()}
        split[alias["FunctionVersion"]] = self.rate - sum(split.values())
        points = [point for version, count in split.items() if count for point in self._serve(version, count)]
        # Stamped now, not when the requests began: on a busy machine they would land in an interval already judged.
        stamped = [point | {"Timestamp": datetime.now(UTC)} for point in points]
        self._cloudwatch.put_metric_data(Namespace="AWS/Lambda", MetricData=stamped)
        self.last_split = split

    def _run(self) -> None:
        while not self._stopping.is_set():
            started = time.monotonic()
            try:
                self.tick()
                self.problem = None
            except (BotoCoreError, ClientError, ReleaseGateError, urllib3.exceptions.HTTPError) as error:
                self.problem = str(error)  # the stack may be restarting; the gate sees a gap
            self._stopping.wait(1 - (time.monotonic() - started))

    def _serve(self, version: str, count: int) -> list[dict[str, Any]]:
        worker = self._workers.get(version) or self._start(version)
        assert worker.stdin and worker.stdout
        try:
            print(json.dumps(self._random.choices(self.requests, k=count)), file=worker.stdin, flush=True)
            outcomes = json.loads(worker.stdout.readline())
        except (OSError, ValueError):  # the code ended its process, which Lambda counts as an error too
            self._retire(version)
            outcomes = [(True, 0.0)] * count
        errors = sum(raised for raised, _ in outcomes)
        self.served[version].requests += count
        self.served[version].errors += errors
        durations = [milliseconds for _, milliseconds in outcomes]
        names = {"FunctionName": self.function, "Resource": f"{self.function}:{self.alias}", "ExecutedVersion": version}
        point = {
            "Dimensions": [{"Name": name, "Value": value} for name, value in names.items()],
            "StorageResolution": 1,
        }
        summary = {
            "SampleCount": count,
            "Sum": sum(durations),
            "Minimum": min(durations),
            "Maximum": max(durations),
        }
        return [
            point | {"MetricName": "Invocations", "Value": count, "Unit": "Count"},
            point | {"MetricName": "Errors", "Value": errors, "Unit": "Count"},
            point | {"MetricName": "Duration", "StatisticValues": summary, "Unit": "Milliseconds"},
        ]

    def _start(self, version: str) -> "subprocess.Popen[str]":
        function = self._lambda.get_function(FunctionName=self.function, Qualifier=version)
        digest = code_digest(function["Configuration"])
        code = self._download(function["Code"]["Location"], digest)
        folder = Path(self._folder.name, version)
        zipfile.ZipFile(io.BytesIO(code)).extractall(folder)
        script, handler = Path(__file__).with_name("traffic_worker.py"), function["Configuration"]["Handler"]
        self.served.setdefault(version, Served(digest))
        self._workers[version] = subprocess.Popen(  # it ends with its input, so it cannot outlive this process
            [sys.executable, "-I", "-S", str(script), str(folder), handler],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=function["Configuration"].get("Environment", {}).get("Variables", {}),
            text=True,
            start_new_session=True,
        )
        return self._workers[version]

    def _download(self, location: str, digest: str) -> bytes:
        """The emulator serves $LATEST's code for every version, so other bytes come from the gate's bucket.

        Either way they must have the hash that Lambda reports for the version.
        """
        code = urllib3.request("GET", location, timeout=30).data
        if digest_of_bytes(code) != digest:
            code = self._bucket.read(artifact_key(digest))
        if digest_of_bytes(code) != digest:
            raise Unreachable(f"the code of {self.function} with the digest {digest} cannot be downloaded")
        return code

    def _retire(self, version: str) -> None:
        if worker := self._workers.pop(version, None):
            worker.kill()
            with contextlib.suppress(OSError, ValueError):
                worker.communicate()
