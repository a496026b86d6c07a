"""The AgentCore entry point. An invocation carries only a task key; the gate says what the work is."""

import os
import re
import threading
from typing import Any

from bedrock_agentcore.runtime import BedrockAgentCoreApp, RequestContext
from starlette.responses import JSONResponse

from agent_runtime.gateway import TaskGateway
from agent_runtime.worker import ModelCheck, work
from releasegate.domain import ids
from releasegate.errors import BadInput, ReleaseGateError


def create_app(check_model: ModelCheck | None = None) -> BedrockAgentCoreApp:
    app = BedrockAgentCoreApp()

    def invoke(payload: Any, context: RequestContext) -> JSONResponse:
        """Answers as soon as it holds the lease. AgentCore keeps the session while the work is registered."""
        try:
            gateway, key = _credentials(payload, context.session_id or "")
            assignment = gateway.claim(context.session_id or "", key)
        except ReleaseGateError as error:
            return JSONResponse({"error": {"code": error.code, "message": str(error)}}, error.http_status)
        busy = app.add_async_task(assignment.task_id)

        def run() -> None:
            try:
                work(gateway, assignment, check_model)
            finally:
                app.complete_async_task(busy)

        threading.Thread(target=run, name="worker", daemon=True).start()
        return JSONResponse({"task_id": assignment.task_id, "accepted": True})

    app.entrypoint(invoke)
    return app


def _credentials(payload: Any, session_id: str) -> tuple[TaskGateway, str]:
    task_id, key = ids.task_of(session_id), payload.get("task_key") if isinstance(payload, dict) else None
    if task_id is None or not isinstance(key, str) or not re.fullmatch(r"[\w-]{1,200}", key, re.ASCII):
        raise BadInput('invoke with the session id and {"task_key": KEY} that POST /v1/invocations gives')
    return TaskGateway(os.environ["RELEASEGATE_BASE_URL"], task_id), key


if __name__ == "__main__":
    create_app().run(host="0.0.0.0")
