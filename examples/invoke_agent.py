"""Call the agent runtime yourself, with a session id and a task key from the gate.

    python examples/invoke_agent.py checkout-api/prod/eu-west "Raise the inventory timeout to 400 ms"

Besides being among a team's callers, you need bedrock-agentcore:InvokeAgentRuntime on the gate's runtime.
For the local stack, first export the variables that `releasegate local up --json` prints.
"""

import sys

import boto3
from botocore.config import Config

from releasegate import Client, TaskRequest

target, prompt = sys.argv[1:]
gate = Client.for_stack()
invocation = gate.prepare_invocation(TaskRequest(target=target, prompt=prompt))

# The key works once, so a retry could only fail. If this call is lost, the gate launches the task itself.
runtime = boto3.client("bedrock-agentcore", config=Config(retries={"total_max_attempts": 1}))
runtime.invoke_agent_runtime(
    agentRuntimeArn=invocation.agent_runtime_arn,
    runtimeSessionId=invocation.session_id,
    contentType="application/json",
    payload=invocation.payload,  # {"task_key": "..."}
)

task = gate.wait_task(invocation.task_id)
print(task.task_id, task.phase, task.reason or task.attempts[-1].approval_url)
sys.exit(task.phase != "PROPOSED")
