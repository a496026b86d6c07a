"""Strands Agents, with its own snapshot sessions and context compaction."""

import logging
from typing import Any

from strands import Agent
from strands.context_manager import ContextManager, Offload
from strands.hooks import HookOrder, MessageAddedEvent
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage
from strands.tools.executors import SequentialToolExecutor
from strands.tools.tools import PythonAgentTool
from strands.types.content import Message
from strands.types.exceptions import EventLoopException, MaxTokensReachedException
from strands.types.tools import ToolResult, ToolUse

from agent_runtime.investigators.strands_models import model_for, retry_strategy
from agent_runtime.job import Job
from releasegate.agent.tools import Tool

PACKAGES = ("strands-agents",)
_CUT_SHORT = "Your reply reached the model's output limit and was dropped. Go on in smaller steps."


def investigate(job: Job) -> str:
    logging.getLogger("strands").setLevel(logging.ERROR)  # its warnings quote what the model wrote
    agent = Agent(
        model=model_for(job),
        system_prompt=job.system_prompt,
        tools=[_tool(job, tool) for tool in job.tools],
        tool_executor=SequentialToolExecutor(),
        session_manager=SnapshotSessionManager(
            job.task_id, storage=LocalFileStorage(str(job.state_dir)), save_latest_on="message"
        ),
        # The default also clips tool results and adds a tool to fetch them; ours are bounded already.
        context_manager=ContextManager(
            strategies=[Offload.summarize("*").when(context_utilization="75%", preserve_recent=4)], archive=False
        ),
        retry_strategy=retry_strategy(),
        callback_handler=None,
    )

    def save(event: MessageAddedEvent) -> None:
        job.trace(event.message)
        job.mark_delivered()
        job.checkpoint()

    # After the session manager's own hook, so that the checkpoint holds this message.
    agent.hooks.add_callback(MessageAddedEvent, save, order=HookOrder.SDK_LAST)
    prompt = None if job.delivered else job.message
    if job.delivered and (words := _last_words(agent.messages[-1])) is not None:
        return words
    while True:
        try:
            return str(agent(prompt)).strip()
        except MaxTokensReachedException:
            prompt = _CUT_SHORT
        except EventLoopException as error:
            raise error.original_exception from None


def _last_words(message: Message) -> str | None:
    if message["role"] != "assistant" or any("toolUse" in block for block in message["content"]):
        return None
    return "".join(block.get("text", "") for block in message["content"])


def _tool(job: Job, tool: Tool) -> PythonAgentTool:
    def run(tool_use: ToolUse, /, **_: Any) -> ToolResult:
        result = job.call(tool_use["toolUseId"], tool.name, tool_use["input"])
        return {
            "toolUseId": tool_use["toolUseId"],
            "status": "error" if result.failed else "success",
            "content": [{"text": result.text}],
        }

    return PythonAgentTool(
        tool.name, {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.schema}}, run
    )
