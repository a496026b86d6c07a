"""Writes what the running local stack has stored, as a fixture that every later version must open.

    python tests/stored/capture.py > tests/stored/format-N.json

Leave the stack with a RELEASED attempt and a pending one on an http target. Never change or remove an older fixture.
"""

import base64
import json

from releasegate.local.stack import LocalStack

KEPT = ("artifacts/", "evidence/", "diffs/", "results/")


def capture(gate):
    def text(data):
        return base64.b64encode(data).decode()

    settings, listing = gate.settings, gate.bucket.s3.list_objects_v2(Bucket=gate.bucket.name)["Contents"]
    tables = {"records": settings.records_table, "operations": settings.operations_table}
    keys = {"evidence_keys": settings.evidence_keys, "approval_keys": settings.approval_keys}
    return {
        "config": gate.config.model_dump(mode="json", exclude_defaults=True, exclude={"agent"}),
        "tables": {name: gate.client("dynamodb").scan(TableName=table)["Items"] for name, table in tables.items()},
        "files": {it["Key"]: text(gate.bucket.read(it["Key"])) for it in listing if it["Key"].startswith(KEPT)},
        "keys": {name: text(gate.client("kms").get_public_key(KeyId=arn)["PublicKey"]) for name, arn in keys.items()},
    }


if __name__ == "__main__":
    print(json.dumps(capture(LocalStack.current().gate("workflow")), indent=1, sort_keys=True))
