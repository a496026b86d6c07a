"""LangGraph: a graph of a model node and a tool node, checkpointed to SQLite before every step."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from botocore.config import Config
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langsmith import tracing_context

from agent_runtime.investigators.openai_client import RETRIES, client_options
from agent_runtime.job import Job

PACKAGES = ("langgraph", "langgraph-checkpoint-sqlite", "langchain-core")


def investigate(job: Job) -> str:
    # The task's own budget ends the loop, across restarts; LangGraph's limit would start again with each.
    config: RunnableConfig = {"configurable": {"thread_id": job.task_id}, "recursion_limit": 10**6}
    database = sqlite3.connect(job.state_dir / "langgraph.sqlite", check_same_thread=False)
    with closing(database), tracing_context(enabled=False):
        saver = SqliteSaver(database)
        graph = _graph(job, saver).compile(checkpointer=saver)
        if not job.delivered:
            cut_short = [
                ToolMessage("Interrupted; its outcome is unknown.", tool_call_id=call["id"], status="error")
                for call in _unanswered(graph.get_state(config).values.get("messages", []))
            ]
            graph.update_state(config, {"messages": [*cut_short, HumanMessage(job.message)]}, as_node="tools")
            job.mark_delivered()
        graph.invoke(None, config, durability="sync")
        job.checkpoint()
        return str(graph.get_state(config).values["messages"][-1].text)


def _graph(job: Job, saver: SqliteSaver) -> StateGraph[MessagesState]:
    tools = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in job.tools]
    model = _model(job).bind_tools([{"type": "function", "function": tool} for tool in tools])

    def think(state: MessagesState) -> dict[str, list[BaseMessage]]:
        _drop_old_checkpoints(saver)
        job.checkpoint()
        job.before_model()
        reply = model.invoke([SystemMessage(job.system_prompt), *state["messages"]])
        if usage := reply.usage_metadata:
            cached = usage.get("input_token_details", {}).get("cache_read") or 0
            job.charge(usage["input_tokens"], usage["output_tokens"], cached)
        job.trace(reply.model_dump(mode="json"))
        for call in (*reply.tool_calls, *reply.invalid_tool_calls):
            call["id"] = job.fresh_id(call["id"] or "call")
        return {"messages": [reply]}

    def act(state: MessagesState) -> dict[str, list[BaseMessage]]:
        job.checkpoint()
        answers: list[BaseMessage] = []
        for call in _unanswered(state["messages"]):
            result = job.call(call["id"], call["name"] or "", call["args"] or {})
            answer = ToolMessage(result.text, tool_call_id=call["id"], status="error" if result.failed else "success")
            job.trace(answer.model_dump(mode="json"))
            answers.append(answer)
        return {"messages": answers}

    graph = StateGraph(MessagesState).add_node("model", think).add_node("tools", act)
    graph.add_conditional_edges("model", lambda state: "tools" if _unanswered(state["messages"]) else END)
    return graph.add_edge(START, "model").add_edge("tools", "model")


def _unanswered(messages: Sequence[BaseMessage]) -> list[Any]:
    """Calls whose arguments did not parse are among them, so that the model is told."""
    last = messages[-1] if messages else None
    return [*last.tool_calls, *last.invalid_tool_calls] if isinstance(last, AIMessage) else []


def _drop_old_checkpoints(saver: SqliteSaver) -> None:
    """Each holds the whole conversation, and the file is uploaded at every step."""
    with saver.cursor() as cursor:
        cursor.execute("DELETE FROM checkpoints WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)")
        cursor.execute("DELETE FROM writes WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)")


def _model(job: Job) -> BaseChatModel:
    if job.scripted:
        return _Scripted(job=job)
    if job.model.provider == "bedrock":
        from langchain_aws import ChatBedrockConverse

        patience = Config(read_timeout=600, retries={"mode": "standard", "max_attempts": RETRIES})
        model = ChatBedrockConverse(model_id=job.model.name, config=patience)
        model.client.meta.events.register("after-call.bedrock-runtime.Converse", _box_bad_arguments)
        return model
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=job.model.name, use_responses_api=False, **client_options(job))


def _box_bad_arguments(parsed: dict[str, Any], **_: Any) -> None:
    """LangChain raises on arguments that are not an object. Under this key a tool refuses them, and the model hears."""
    for block in parsed.get("output", {}).get("message", {}).get("content", ()):
        if (call := block.get("toolUse")) and not isinstance(call["input"], dict):
            call["input"] = {"not_a_json_object": call["input"]}


class _Scripted(BaseChatModel):
    job: Job

    @property
    def _llm_type(self) -> str:
        return "script"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> "_Scripted":
        return self

    def _generate(self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **_: Any) -> ChatResult:
        reply = self.job.scripted_reply(each.tool_call_id for each in messages if isinstance(each, ToolMessage))
        calls = [ToolCall(name=reply.tool, args=reply.arguments, id=reply.call_id)] if reply.tool else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply.say, tool_calls=calls))])
