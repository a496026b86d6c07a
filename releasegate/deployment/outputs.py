"""What a deployed stack says about itself."""

from collections.abc import Mapping

from releasegate.settings import Settings

# Each output, and the field of Settings that has the same value.
OUTPUTS = {
    "ApiUrl": "base_url",
    "RecordsTable": "records_table",
    "OperationsTable": "operations_table",
    "Bucket": "bucket",
    "StateMachineArn": "state_machine_arn",
    "QueueUrl": "queue_url",
    "EvidenceKeys": "evidence_keys",
    "ApprovalKeys": "approval_keys",
    "SourceFunction": "source_function",
    "AttestFunction": "attest_function",
    "WorkflowFunction": "workflow_function",
    "AgentRuntimeArn": "agent_runtime_arn",
}


def settings_from(stack: str, outputs: Mapping[str, str]) -> Settings:
    """Enough to make a Gate outside the stack, with the credentials of whoever deployed it."""
    _, partition, _, _, account, *_ = outputs["StateMachineArn"].split(":")
    values = {setting: outputs[output] for output, setting in OUTPUTS.items() if output in outputs}
    return Settings(stack=stack, account=account, partition=partition, **values)
