"""The gate's hops with none of its checks: click, sign, transaction, task token, two Lambdas, controller call."""

import io
import json
import secrets
import zipfile
from typing import Any

import urllib3

from benchmarks.rig import until
from releasegate.controllers.reference import FIRST_DIGEST
from releasegate.local.stack import LocalStack

# Each handler prints, because the emulator waits 50 ms for the log of one that does not.
_CODE = """
import json, os, boto3, urllib3
kms, table, machine = boto3.client("kms"), boto3.client("dynamodb"), boto3.client("stepfunctions")
http = urllib3.PoolManager()

def click(event, context):
    form = json.loads(event["body"])
    signed = kms.sign(KeyId=os.environ["KEY"], Message=form["id"], SigningAlgorithm="ECDSA_SHA_256")["Signature"]
    item = {"pk": {"S": form["id"]}, "signature": {"B": signed}}
    table.transact_write_items(TransactItems=[{"Put": {"TableName": "bare", "Item": item}}])
    machine.send_task_success(taskToken=form["token"], output="{}")
    print("clicked")
    return {"statusCode": 200, "body": ""}

def advance(event, context):
    print("advanced")
    return event

def act(event, context):
    http.request("PUT", os.environ["CONTROLLER"] + "/operations/" + event["operation_id"], json=event)
    print("sent")
"""


class BareChain:
    def __init__(self, stack: LocalStack, controller_url: str) -> None:
        self._session = session = stack.session()
        self._sqs, self._machines = session.client("sqs"), session.client("stepfunctions")
        role = self._role()
        session.client("dynamodb").create_table(
            TableName="bare",
            KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "pk", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        key = session.client("kms").create_key(KeySpec="ECC_NIST_P256", KeyUsage="SIGN_VERIFY")["KeyMetadata"]["Arn"]
        variables = {"KEY": key, "CONTROLLER": controller_url}
        arns = {name: self._function(name, role, variables) for name in ("click", "advance", "act")}
        self._queue = self._sqs.create_queue(QueueName="bare")["QueueUrl"]
        self._machine = self._state_machine(role, arns)
        self._url = f"{stack.state.endpoint}/_aws/execute-api/{self._api(arns['click'])}/$default/"

    def park(self) -> dict[str, str]:
        """The form that wakes a new execution."""
        name = secrets.token_hex(8)
        order = {"protocol": 1, "operation_id": name, "action": "START_CANARY_5_PERCENT", "weight_percent": 5}
        order |= {"target": name, "artifact_digest": FIRST_DIGEST, "baseline_digest": FIRST_DIGEST}
        order |= {"not_after": "9999-01-01T00:00:00Z"}
        self._machines.start_execution(stateMachineArn=self._machine, input=json.dumps(order))
        [message] = until(lambda: self._sqs.receive_message(QueueUrl=self._queue).get("Messages"))
        self._sqs.delete_message(QueueUrl=self._queue, ReceiptHandle=message["ReceiptHandle"])
        return {"id": name, "token": json.loads(message["Body"])["token"]}

    def click(self, form: dict[str, str]) -> None:
        if (reply := urllib3.request("POST", self._url, json=form)).status != 200:
            raise RuntimeError(f"the bare chain answered {reply.status}: {reply.data!r}")

    def _role(self) -> str:
        iam, services = self._session.client("iam"), {"Service": ["lambda.amazonaws.com", "states.amazonaws.com"]}
        trust = _allow(Action="sts:AssumeRole", Principal=services)
        arn = iam.create_role(RoleName="bare", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        iam.put_role_policy(RoleName="bare", PolicyName="all", PolicyDocument=_allow(Action="*", Resource="*"))
        return str(arn)

    def _function(self, name: str, role: str, variables: dict[str, str]) -> str:
        with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
            archive.writestr("bare.py", _CODE)
        created = self._session.client("lambda").create_function(
            FunctionName=f"bare-{name}",
            Runtime="python3.13",
            Handler=f"bare.{name}",
            Role=role,
            Timeout=60,
            Code={"ZipFile": code.getvalue()},
            Environment={"Variables": variables},
        )
        return str(created["FunctionArn"])

    def _state_machine(self, role: str, arns: dict[str, str]) -> str:
        def invoke(name: str) -> dict[str, Any]:
            return _task("lambda:invoke", {"FunctionName": arns[name], "Payload.$": "$"}) | {"OutputPath": "$.Payload"}

        message = {"QueueUrl": self._queue, "MessageBody": {"token.$": "$$.Task.Token"}}
        states = {
            "Park": _task("sqs:sendMessage.waitForTaskToken", message) | {"ResultPath": None, "Next": "Advance"},
            "Advance": invoke("advance") | {"Next": "Act"},
            "Act": invoke("act") | {"End": True},
        }
        definition = json.dumps({"StartAt": "Park", "States": states})
        return str(
            self._machines.create_state_machine(name="bare", roleArn=role, definition=definition)["stateMachineArn"]
        )

    def _api(self, function: str) -> str:
        gateway = self._session.client("apigatewayv2")
        api = gateway.create_api(Name="bare", ProtocolType="HTTP")["ApiId"]
        integration = gateway.create_integration(
            ApiId=api, IntegrationType="AWS_PROXY", IntegrationUri=function, PayloadFormatVersion="2.0"
        )["IntegrationId"]
        gateway.create_route(ApiId=api, RouteKey="$default", Target=f"integrations/{integration}")
        gateway.create_stage(ApiId=api, StageName="$default", AutoDeploy=True)
        self._session.client("lambda").add_permission(
            FunctionName=function,
            StatementId="api",
            Action="lambda:InvokeFunction",
            Principal="apigateway.amazonaws.com",
        )
        return str(api)


def _task(resource: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"Type": "Task", "Resource": f"arn:aws:states:::{resource}", "Parameters": parameters}


def _allow(**statement: Any) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})
