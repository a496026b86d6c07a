"""The state machine as a construct."""

import json

from aws_cdk import Aws
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from statemachine.definition import definition


class ReleaseMachine(Construct):
    def __init__(
        self,
        scope: Construct,
        *,
        name: str,
        role_arn: str,
        workflow_arn: str,
        action_arn: str,
        queue_url: str,
        log_group_arn: str,
    ) -> None:
        super().__init__(scope, "ReleaseMachine")
        text = json.dumps(definition("${Workflow}", "${Action}", "${Queue}"), indent=1)
        log_group = sfn.CfnStateMachine.CloudWatchLogsLogGroupProperty(log_group_arn=log_group_arn)
        sfn.CfnStateMachine(
            self,
            "Resource",
            state_machine_name=name,
            role_arn=role_arn,
            definition_string=text.replace("arn:aws:", "arn:${Partition}:"),
            definition_substitutions={
                "Partition": Aws.PARTITION,
                "Workflow": workflow_arn,
                "Action": action_arn,
                "Queue": queue_url,
            },
            tracing_configuration=sfn.CfnStateMachine.TracingConfigurationProperty(enabled=True),
            logging_configuration=sfn.CfnStateMachine.LoggingConfigurationProperty(
                level="ALL",
                include_execution_data=False,  # it would put task tokens into the log
                destinations=[sfn.CfnStateMachine.LogDestinationProperty(cloud_watch_logs_log_group=log_group)],
            ),
        )
