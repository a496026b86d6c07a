"""The role table of docs/security.md, put to an IAM policy simulator."""

import json
import re
from itertools import product

import pytest

from releasegate.deployment.target_roles import target_template
from releasegate.errors import BadInput
from tests.support.iam import allowed, policies_by_role, refused_calls
from tests.support.template import Deployed

HERE, FAR = "eu-west-1:210987654321", "310987654321"
LAMBDAS = {"api", "console", "workflow", "action", "source", "attest"}
LEDGER_USERS = {"api", "console", "workflow", "action"}
OTHER_WRITES = "UpdateItem DeleteItem BatchWriteItem PartiQLInsert PartiQLUpdate PartiQLDelete"
CHANGES = "UpdateAlias UpdateFunctionCode PublishVersion"


def function(name, place=HERE):
    return f"arn:aws:lambda:{place}:function:{name}"


def role_table(aws, build):
    """(service, actions, resource, exactly the roles that may)"""
    records, operations = (
        f"arn:aws:dynamodb:{HERE}:table/{aws.outputs[it]}" for it in ("RecordsTable", "OperationsTable")
    )
    evidence, approval = (aws.outputs[it].split(",") for it in ("EvidenceKeys", "ApprovalKeys"))
    bucket, machine = f"arn:aws:s3:::{aws.outputs['Bucket']}", aws.outputs["StateMachineArn"]
    queue = f"arn:aws:sqs:{HERE}:{aws.outputs['QueueUrl']}"
    writers = {"uploads": "api", "tasks": "api", "runs": "workflow", "latest": "action"}
    writers |= dict.fromkeys(("sources", "commits", "diffs"), "source")
    writers |= dict.fromkeys(("artifacts", "evidence", "results"), "attest")
    secrets = {"git": {"source"}, "model": {"agent"}, "registry": {build}, "write": {"action"}, "git-other": set()}
    secrets |= {"both": {"action", "workflow"}} | {
        it: {"workflow"} for it in ("read", "slack", "webhook", "prometheus")
    }
    project = f"arn:aws:codebuild:{HERE}:project/gate-checkout"
    return [
        ("kms", "Sign", evidence[0], {"attest"}),
        ("kms", "Sign", approval[0], {"console"}),
        *(("kms", "Sign", keys[1], set()) for keys in (evidence, approval)),
        *(("kms", "PutKeyPolicy CreateGrant", keys[0], set()) for keys in (evidence, approval)),
        ("kms", "GetPublicKey", evidence[1], LEDGER_USERS | {"attest"}),
        ("kms", "GetPublicKey", approval[1], LEDGER_USERS),
        ("dynamodb", "PutItem", records, {"api", "console", "workflow"}),
        ("dynamodb", "PutItem", operations, {"workflow", "action"}),
        *(("dynamodb", f"{OTHER_WRITES} Scan", it, set()) for it in (records, operations)),
        *(("dynamodb", "GetItem Query", it, LEDGER_USERS | {"attest"}) for it in (records, operations)),
        *(("s3", "PutObject", f"{bucket}/{prefix}/x", {role}) for prefix, role in writers.items()),
        *(("s3", "DeleteObject DeleteObjectVersion", f"{bucket}/{it}/x", set()) for it in ("evidence", "artifacts")),
        ("s3", "DeleteObjectVersion", f"{bucket}/tasks/x", {"api"}),
        ("s3", "GetObject", f"{bucket}/sources/x", LAMBDAS - {"action"}),
        ("s3", "GetObject", f"{bucket}/artifacts/x", LAMBDAS - {"source"}),
        ("s3", "ListBucket", bucket, LAMBDAS),
        ("s3", "PutBucketPolicy", bucket, set()),
        ("sqs", "ReceiveMessage", queue, {"workflow"}),
        ("sqs", "SendMessage", queue, {"api", "console", "workflow", "machine"}),
        ("states", "StartExecution", machine, {"api", "console", "workflow"}),
        ("states", "SendTaskSuccess", "*", {"api", "console", "workflow"}),
        ("states", "UpdateStateMachine", machine, set()),
        ("states", "GetExecutionHistory", f"arn:aws:states:{HERE}:execution:gate:ra-1", set()),  # it holds task tokens
        ("lambda", CHANGES, function("checkout"), {"action"}),
        ("lambda", CHANGES, function("checkout-us", "us-east-1:210987654321"), {"action"}),
        ("lambda", "GetAlias GetFunction", function("checkout"), {"action", "workflow"}),
        ("lambda", "UpdateFunctionConfiguration DeleteAlias InvokeFunction", function("checkout"), set()),
        *(("lambda", CHANGES, function(it), set()) for it in ("checkout-us", "checkout2", "far", "gate-console")),
        ("lambda", "InvokeFunction", function("gate-action"), {"machine"}),
        ("lambda", "InvokeFunction", function("gate-console"), set()),
        ("lambda", "InvokeFunction", function("gate-attest"), {"api", "workflow"}),
        ("codebuild", "StartBuild StopBuild", project, {"workflow"}),
        ("codebuild", "UpdateProject", project, set()),
        ("bedrock-agentcore", "InvokeAgentRuntime", aws.outputs["AgentRuntimeArn"], {"workflow"}),
        ("bedrock", "InvokeModel", "arn:aws:bedrock:eu-west-1::foundation-model/any", {"agent"}),
        ("sns", "Publish", f"arn:aws:sns:{HERE}:gate-payments", {"workflow"}),
        ("cognito-idp", "AdminCreateUser AdminSetUserPassword", f"arn:aws:cognito-idp:{HERE}:userpool/x", set()),
        ("iam", "PassRole PutRolePolicy", "arn:aws:iam::210987654321:role/gate-eu-west-1-action", set()),
        ("sts", "AssumeRole", "arn:aws:iam::210987654321:role/gate-eu-west-1-action", set()),
        ("sts", "AssumeRole", f"arn:aws:iam::{FAR}:role/gate-target-action", {"action"}),
        ("sts", "AssumeRole", f"arn:aws:iam::{FAR}:role/gate-target-read", {"workflow"}),
        ("secretsmanager", "GetSecretValue", aws.arn(*aws.of_type("SecretsManager::Secret")), {"console"}),
        *(
            ("secretsmanager", "GetSecretValue", f"arn:aws:secretsmanager:{HERE}:secret:gate/{name}-a1B2c3", roles)
            for name, roles in secrets.items()
        ),
    ]


@pytest.fixture(scope="module")
def far(config):
    return Deployed(target_template(config, FAR, "210987654321", "eu-west-1"), account=FAR)


def test_each_right_is_held_by_exactly_the_roles_that_the_table_names(aws, far):
    roles = policies_by_role(aws)
    (build,) = set(roles) - LAMBDAS - {"agent", "machine"}
    calls, expected = [], set()
    for service, actions, resource, holders in role_table(aws, build):
        for role, action in product(roles, actions.split()):
            calls.append((role, f"{service}:{action}", resource))
            expected |= {calls[-1]} if role in holders else set()
    assert set(allowed([aws, far], calls, roles)) == expected


def test_the_agent_and_the_build_have_no_right_in_any_service_that_holds_the_gate(aws):
    for name, (_, policies) in policies_by_role(aws).items():
        if name not in LAMBDAS | {"machine"}:
            actions = [action for it in policies for statement in it["Statement"] for action in statement["Action"]]
            services = {action.partition(":")[0] for action in actions}
            assert services <= {"logs", "secretsmanager", *(("xray", "bedrock") if name == "agent" else ("ecr", "ec2"))}


def test_only_these_actions_are_allowed_on_every_resource(aws):
    statements = [it for _, policies in policies_by_role(aws).values() for each in policies for it in each["Statement"]]
    anywhere = {action for it in statements if "*" in it["Resource"] for action in it["Action"]}
    required = (
        r"xray:(Put|GetSampling)\w+|logs:\w+(LogDeliver(y|ies)|ResourcePolic(y|ies))|ec2:(Describe\w+|\w+Interface)"
    )
    assert {action for action in anywhere if not re.fullmatch(required, action)} == {
        "cloudwatch:DescribeAlarms",
        "cloudwatch:GetMetricData",
        "ecr:GetAuthorizationToken",
        "logs:DescribeLogGroups",
        "states:SendTaskSuccess",
    }


def test_a_role_with_every_right_can_neither_sign_nor_use_the_target_roles(aws, far):
    everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    key = aws.outputs["ApprovalKeys"].split(",")[0]
    calls = [("admin", "kms:GetPublicKey", key), ("admin", "kms:Sign", key)]
    calls += [("admin", "sts:AssumeRole", far.arn(name)) for name in far.resources]
    assert allowed([aws, far], calls, {"admin": ("arn:aws:iam::210987654321:role/admin", [everything])}) == calls[:1]


def test_in_another_account_only_the_action_role_changes_a_function_and_only_the_configured_one(far):
    actions = ("lambda:GetAlias", "lambda:UpdateAlias", "lambda:UpdateFunctionCode")
    target, other = function("far", f"eu-west-1:{FAR}"), function("checkout", f"eu-west-1:{FAR}")
    granted = allowed([far], list(product(("action", "read"), actions, (target, other))))
    assert granted == [*(("action", action, target) for action in actions), ("read", "lambda:GetAlias", target)]


def test_a_recorded_call_that_only_the_emulator_allows_is_reported(template):
    calls = [
        {"role": "action", "action": action, "resource": function("checkout")}
        for action in ("lambda:UpdateAlias", "lambda:ListAliases")
    ]
    recording = {"template": template, "region": "eu-west-1", "account": "210987654321", "resources": {}}
    assert refused_calls(recording | {"calls": calls}) == [("action", "lambda:ListAliases", function("checkout"))]


def with_targets(config, count):
    service = config.services["search"]
    (target,) = service.targets.values()
    targets = {
        f"prod/r{number}": target.but(controller=target.controller.but(function=f"{number:064}"))
        for number in range(count)
    }
    return config.but(services={"search": service.but(targets=targets)})


def test_a_hundred_targets_fit_within_the_limits_of_iam(synthesize, config):
    deployed = Deployed(json.loads(synthesize(with_targets(config, 100)).read_text()), region="ap-southeast-2")
    for _, (inline, *managed) in policies_by_role(deployed).values():
        assert len(json.dumps(inline, separators=",:")) <= 10_240
        assert len(managed) <= 10
        assert all(len(json.dumps(policy, separators=",:")) <= 6_144 for policy in managed)
    last = ("action", "lambda:UpdateAlias", function(f"{99:064}", "ap-southeast-2:210987654321"))
    assert allowed([deployed], [last]) == [last]


def test_more_targets_than_a_role_can_hold_are_refused_before_anything_is_deployed(synthesize, config):
    with pytest.raises(BadInput, match="split them over two stacks"):
        synthesize(with_targets(config, 400))
