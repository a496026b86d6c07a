"""Reports each outbound call of an emulated Lambda to the drills, and obeys their answer.

Python loads this file at start-up because the drills put its folder on the emulator's PYTHONPATH. The gate's own
code knows nothing of it, so a call that is added later is watched too.
"""

import os


def _watch(port: int) -> None:
    import http.client
    import json
    import signal
    import socket
    import sys
    import threading
    from collections.abc import Callable
    from typing import Any

    from botocore import signers
    from botocore.client import BaseClient
    from botocore.exceptions import ClientError, ReadTimeoutError

    local = threading.local()

    def invocation() -> dict[str, Any] | None:
        """Read from the emulator's worker loop, which is the outermost function on the main thread."""
        frame: Any = sys._current_frames()[threading.main_thread().ident or 0]
        while frame and not (frame.f_code.co_name == "run" and frame.f_globals["__name__"] == "__main__"):
            frame = frame.f_back
        if frame is None or not (names := frame.f_locals)["module_name"].startswith("lambdas."):
            return None
        request = getattr(names.get("context"), "aws_request_id", "start-up")
        return {"role": names["module_name"].removeprefix("lambdas."), "request": request, "event": names.get("event")}

    def ask(message: dict[str, Any]) -> str:
        try:
            if not hasattr(local, "line"):
                local.line = socket.create_connection(("127.0.0.1", port)).makefile("rw")
            local.line.write(json.dumps(message, default=lambda value: type(value).__name__) + "\n")
            local.line.flush()
            verdict = str(local.line.readline().strip())
        except OSError:  # the drills have ended
            return "go"
        if verdict == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return verdict

    def before(name: str, params: Any) -> str | None:
        """None if this process is not one of the gate's handlers."""
        caller = invocation()
        return caller and ask(caller | {"name": name, "params": params})  # type: ignore[return-value]

    make_api_call: Callable[..., Any] = BaseClient._make_api_call

    def watched_api_call(client: Any, operation: str, params: dict[str, Any]) -> Any:
        verdict = before(f"{client.meta.service_model.signing_name}:{operation}", params)
        if verdict == "fail":
            raise ClientError({"Error": {"Code": "ServiceUnavailable", "Message": "failed by a drill"}}, operation)
        local.in_sdk, succeeded = True, False
        try:
            reply = make_api_call(client, operation, params)
            succeeded = True
            return reply
        finally:
            local.in_sdk = False
            if verdict and ask({"succeeded": succeeded}) == "fail":
                raise ReadTimeoutError(endpoint_url=client.meta.endpoint_url)

    presign: Callable[..., Any] = signers.generate_presigned_url

    def watched_presign(client: Any, ClientMethod: str, Params: Any = None, *rest: Any, **options: Any) -> Any:
        """No call leaves, but whoever uses the URL acts with this role's rights."""
        before(f"presign:{client.meta.method_to_api_mapping[ClientMethod]}", Params)
        return presign(client, ClientMethod, Params, *rest, **options)

    put_request: Callable[..., Any] = http.client.HTTPConnection.putrequest
    get_response: Callable[..., Any] = http.client.HTTPConnection.getresponse

    def watched_request(connection: Any, method: str, url: str, *rest: Any, **options: Any) -> Any:
        outside_sdk = not getattr(local, "in_sdk", False)
        connection.watched = outside_sdk and before(f"http:{method}", {"path": url.partition("?")[0]})
        if connection.watched == "fail":
            raise ConnectionRefusedError("failed by a drill")
        return put_request(connection, method, url, *rest, **options)

    def watched_response(connection: Any) -> Any:
        response = get_response(connection)
        if getattr(connection, "watched", None) and ask({"succeeded": response.status < 400}) == "fail":
            raise TimeoutError("the reply was dropped by a drill")
        return response

    BaseClient._make_api_call = watched_api_call
    signers.generate_presigned_url = watched_presign
    http.client.HTTPConnection.putrequest = watched_request  # type: ignore[assignment]
    http.client.HTTPConnection.getresponse = watched_response  # type: ignore[assignment]


if "AWS_LAMBDA_FUNCTION_NAME" in os.environ and "RELEASEGATE_DRILL_PORT" in os.environ:
    _watch(int(os.environ["RELEASEGATE_DRILL_PORT"]))
