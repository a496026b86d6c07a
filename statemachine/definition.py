"""The machine is a loop over the ledger: `workflow` reads the attempt and says what comes next.

It uses only those features that the emulator runs as AWS does.
"""

from typing import Any

PARK_SECONDS = 7 * 24 * 3600  # deadlines live in the ledger; this only bounds a wait whose token was lost
TASK_SECONDS = 930  # longer than any Lambda may run


def definition(workflow_arn: str, action_arn: str, queue_url: str) -> dict[str, Any]:
    turns = {"again": "Advance", "action": "Act", "sleep": "Sleep", "park": "Park", "done": "Done"}
    identity = {"id.$": "$.id", "execution.$": "$$.Execution.Name"}
    return {
        "Comment": "One release attempt. The input is its id, and the ledger holds everything else.",
        "StartAt": "Begin",
        "States": {
            "Begin": {"Type": "Pass", "Parameters": {"id.$": "$.id", "turn": 0}, "Next": "Advance"},
            "Advance": {
                **_invoke(workflow_arn, {"job": "advance", **identity, "turn.$": "$.turn"}),
                "OutputPath": "$.Payload",
                # After these the execution fails, and the sweeper replaces it.
                "Retry": [{"ErrorEquals": ["States.ALL"], "IntervalSeconds": 1, "BackoffRate": 2, "MaxAttempts": 5}],
                "Next": "Choose",
            },
            "Choose": {
                "Type": "Choice",
                "Choices": [{"Variable": "$.next", "StringEquals": word, "Next": to} for word, to in turns.items()],
                "Default": "Confused",
            },
            # Never retried: only the ledger knows whether a request left.
            "Act": {**_invoke(action_arn, {"operation_id.$": "$.operation_id"}), **_then_advance("Pause")},
            "Pause": {"Type": "Wait", "Seconds": 1, "Next": "Advance"},
            "Sleep": {"Type": "Wait", "SecondsPath": "$.seconds", "Next": "Advance"},
            "Park": {
                "Type": "Task",
                "Resource": "arn:aws:states:::sqs:sendMessage.waitForTaskToken",
                "Parameters": {
                    "QueueUrl": queue_url,
                    "MessageBody": {"job": "park", **identity, "version.$": "$.version", "token.$": "$$.Task.Token"},
                },
                "TimeoutSeconds": PARK_SECONDS,
                **_then_advance("Pause"),
            },
            "Done": {"Type": "Succeed"},
            "Confused": {"Type": "Fail", "Error": "UnknownStep", "Cause": "workflow named a step that does not exist"},
        },
    }


def _invoke(function_arn: str, payload: dict[str, str]) -> dict[str, Any]:
    return {
        "Type": "Task",
        "Resource": "arn:aws:states:::lambda:invoke",
        "Parameters": {"FunctionName": function_arn, "Payload": payload},
        "TimeoutSeconds": TASK_SECONDS,
    }


def _then_advance(on_error: str) -> dict[str, Any]:
    catch = {"ErrorEquals": ["States.ALL"], "ResultPath": "$.error", "Next": on_error}
    return {"ResultPath": None, "Catch": [catch], "Next": "Advance"}
