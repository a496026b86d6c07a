"""`attest`'s own reading of a finished run. It takes a run's id from the ledger, and nothing else on trust."""

import io
import json
import re
import zipfile
import zlib
from dataclasses import dataclass

from releasegate.build import service as build_service
from releasegate.build.job import Job, build_of, job_for
from releasegate.build.script import JOB_DIGEST, JOB_URL, MAX_REPORT_BYTES, MAX_REPORTS
from releasegate.build.service import Record
from releasegate.build.spec import SANDBOXES, buildspec, image_of, project_name
from releasegate.domain.attempt import Attempt
from releasegate.domain.config import Service
from releasegate.domain.model import digest_of_bytes
from releasegate.domain.verification import Environment
from releasegate.errors import BadInput, Refused
from releasegate.gate import Gate

_MAX_RESULT_BYTES = MAX_REPORT_BYTES + 2_000_000


@dataclass(frozen=True)
class Witnessed:
    record: Record
    folder: str
    environment: Environment
    ended: str | None  # None if the build service saw exit status 0
    output: str
    reports: dict[str, bytes]


def witness(
    gate: Gate, attempt: Attempt, service: Service, run_id: str, suite: str | None, digest: str | None
) -> Witnessed:
    record = build_service.look_up(gate, [run_id]).get(run_id)
    if record is None or record.status == "IN_PROGRESS":
        raise Refused(f"the build service has no finished run {run_id}", "run_unknown")
    folder = _check_start(gate, attempt, service, record, suite, digest)
    files = _result(gate, folder)
    ended = None
    if record.status != "SUCCEEDED":
        # Whether it failed is the build service's word. Why is the run's own, and is only shown.
        why = files.get("problem", b"").decode(errors="replace")[:400]
        ended = why or "; ".join((f"the build service reports {record.status}", *record.complaints))
    environment = Environment(
        image=record.image, compute=record.compute, sandbox=SANDBOXES.get(record.compute, "codebuild")
    )
    reports = {name.removeprefix("reports/"): data for name, data in files.items() if name.startswith("reports/")}
    return Witnessed(record, folder, environment, ended, files.get("output", b"").decode(errors="replace"), reports)


def _check_start(
    gate: Gate, attempt: Attempt, service: Service, record: Record, suite: str | None, digest: str | None
) -> str:
    """Whoever may start a run may also override any part of it. Returns the run's folder in the bucket."""

    def require(what: str, holds: object) -> None:
        if not holds:
            raise Refused(
                f"run {record.run_id} was not started with the configured {what}; "
                "if the gate was deployed while it ran, submit the change again",
                "run_mismatch",
            )

    build = build_of(service, attempt.service)
    job_url, job_digest = record.variable(JOB_URL), record.variable(JOB_DIGEST)
    require("project", record.project == project_name(gate.settings.stack, attempt.service))
    require("script", _same_json(record.buildspec, buildspec()))
    require("sources and machine", not record.extras)
    require("image", record.image == image_of(build) or record.compute in SANDBOXES)
    require("variables", set(record.variables) == set(build_service.variables_for(build, job_url, job_digest)))
    found = re.search(rf"runs/{attempt.release_attempt_id}/[0-9a-f]{{32}}", job_url.partition("?")[0])
    folder = found[0] if found else ""
    data = (folder and gate.bucket.find(f"{folder}/job.json", _MAX_RESULT_BYTES)) or b""
    require("job", data and digest_of_bytes(data) == job_digest)
    try:
        given = dict(Job.model_validate_json(data).unsigned())
    except ValueError:
        given = {}
    for name, value in job_for(gate.bucket, attempt, service, folder, suite, digest).unsigned():
        require(name.replace("_", " "), name in given and given[name] == value)
    return folder


def _same_json(one: str, other: str) -> bool:
    try:
        return bool(json.loads(one) == json.loads(other))
    except ValueError:
        return False


def _result(gate: Gate, folder: str) -> dict[str, bytes]:
    try:
        data = gate.bucket.find(f"{folder}/result.zip", _MAX_RESULT_BYTES)
        if data is None:
            return {}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_REPORTS + 2 or sum(entry.file_size for entry in entries) > _MAX_RESULT_BYTES:
                raise BadInput(f"its reports pass the limit of {MAX_REPORT_BYTES:,} bytes")
            # Reading by the declared size bounds what a lying header can unpack.
            return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    except (BadInput, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise Refused(f"the run's result cannot be read: {error}", "run_unreadable") from error
