"""Checks an audit file against keys that the verifier chose. The file supplies none."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from releasegate.audit.record import Audit, AuditedAttempt, AuditedOperation, Signed
from releasegate.domain import ids
from releasegate.domain.approval import APPROVAL_TYPE, WAIVER_TYPE, Approval, Proposal, Waiver
from releasegate.domain.attempt import Status
from releasegate.domain.authority import require
from releasegate.domain.envelope import decode_base64
from releasegate.domain.model import Model, explain
from releasegate.domain.routing import PROMOTE, ROLL_BACK, action_for
from releasegate.errors import BadInput, Refused
from releasegate.evidence.chain import Evidence
from releasegate.evidence.signatures import PublicKey, PublicKeys, fingerprint, signer_of
from releasegate.evidence.statements import IN_TOTO

_BY_EVIDENCE = (
    "repository",
    "source_commit",
    "candidate_artifact_digest",
    "image",
    "ci_evidence_id",
    "ci_evidence_digest",
)
_BY_APPROVAL = (*Proposal.model_fields, "plan")


class Trusted(NamedTuple):
    evidence: Sequence[PublicKey]
    approval: Sequence[PublicKey]


class Part(Model):
    part: str
    says: str
    key: str  # the SHA-256 of the public key that signed it


class Findings(Model):
    valid: bool
    release_attempt_id: str | None = None
    code: str | None = None
    reason: str | None = None
    signed: tuple[Part, ...] = ()
    checked: tuple[str, ...] = ()  # readable copies, found equal to what was signed
    unsigned: tuple[str, ...] = ()


def verify(text: str, name: str, trusted: Trusted) -> Findings:
    try:
        return _verify(_parse(text, name), trusted)
    except Refused as error:
        return Findings(valid=False, code=error.code, reason=str(error))
    except ValidationError as error:
        return Findings(valid=False, code="malformed", reason=explain(error)[0])


def _verify(audit: Audit, trusted: Trusted) -> Findings:
    attempt = audit.attempt
    require(
        audit.evidence, "nothing_signed", f"it holds no evidence (its status is {attempt.status}), so nothing is signed"
    )
    by_evidence = _signers("evidence", audit.evidence, IN_TOTO, trusted.evidence)
    by_approval = _signers("approvals", audit.approvals, APPROVAL_TYPE, trusted.approval)
    by_waiver = _signers("waivers", audit.waivers, WAIVER_TYPE, trusted.approval)
    both = set(by_evidence) & {*by_approval, *by_waiver}
    require(
        not both, "one_key_two_roles", "one key signed both evidence and a person's word, which the gate never does"
    )

    said = _check_evidence(audit, trusted.evidence)
    approvals = [Approval.model_validate_json(each.envelope.body) for each in audit.approvals]
    said += [_check_approval(approval, attempt) for approval in approvals]
    said += [_check_waiver(Waiver.model_validate_json(each.envelope.body), audit) for each in audit.waivers]
    by_id = {approval.approval_id: approval for approval in approvals}
    require(len(by_id) == len(approvals), "repeated", "an approval is listed twice")
    for number, operation in enumerate(audit.operations):
        _check_operation(operation, audit.operations[:number], attempt, by_id)
    promoted = any(operation.action == PROMOTE for operation in audit.operations)
    require(
        promoted or attempt.status is not Status.RELEASED, "no_approval", "it is RELEASED, with no approved promotion"
    )

    bound = dict.fromkeys((*_BY_EVIDENCE, *(_BY_APPROVAL if approvals else ())))
    keys = (*by_evidence, *by_approval, *by_waiver)
    return Findings(
        valid=True,
        release_attempt_id=attempt.release_attempt_id,
        signed=tuple(Part(part=part, says=says, key=key) for (part, says), key in zip(said, keys, strict=True)),
        checked=(
            f"attempt: {', '.join(bound)}",
            *(["operations: id, action, target, weight and digests"] if audit.operations else []),
        ),
        unsigned=(
            f"attempt: {', '.join(name for name in AuditedAttempt.model_fields if name not in bound)}",
            "operations: state, sends and controller receipts",
            "timeline",
            "that nothing was left out, such as a revocation or a further approval",
        ),
    )


def _signers(where: str, parts: Sequence[Signed], payload_type: str, keys: Sequence[PublicKey]) -> list[str]:
    signers = []
    for number, part in enumerate(parts):
        envelope, name = part.envelope, f"{where}[{number}]"
        key = signer_of(envelope, keys)
        if key is None or envelope.payloadType != payload_type:
            raise Refused(f"{name}: changed, or not signed by a key that you gave for it", "bad_signature")
        # Base64 has spare bits, and DSSE allows spare signatures. The gate writes neither.
        texts = (envelope.payload, *(signature.sig for signature in envelope.signatures))
        exact = len(texts) == 2 and all(base64.b64encode(decode_base64(it)).decode() == it for it in texts)
        require(exact, "bad_signature", f"{name}: its envelope is not as the gate wrote it")
        same = json.dumps(part.content, sort_keys=True) == json.dumps(Signed.of(envelope).content, sort_keys=True)
        require(same, "copy_differs", f"{name}.content is not what was signed")
        signers.append(fingerprint(key))
    return signers


def _check_evidence(audit: Audit, keys: Sequence[PublicKey]) -> list[tuple[str, str]]:
    first, *others = (part.envelope for part in audit.evidence)
    evidence = Evidence(provenance=first, suites=tuple(others))
    built, suites = evidence.verified(PublicKeys(keys))
    signed = (built.repository, built.commit, built.artifact_digest, built.image, evidence.id, evidence.digest())
    _check_copies("attempt", audit.attempt, dict(zip(_BY_EVIDENCE, signed, strict=True)))
    service = audit.attempt.target.split("/")[0]
    require(service == built.service, "copy_differs", f"attempt.target is not of the service {built.service}")
    for suite in suites:
        same = (suite.commit, suite.artifact_digest) == (built.commit, built.artifact_digest)
        require(same, "evidence_mismatch", f'the suite "{suite.name}" ran on another commit or artifact')
    return [
        ("provenance", f"{built.artifact_digest} was built from {built.commit} by {built.describe_builder()}"),
        *((f"suite {suite.name}", suite.counts.describe()) for suite in suites),
    ]


def _check_approval(approval: Approval, attempt: AuditedAttempt) -> tuple[str, str]:
    _check_copies("attempt", attempt, dict(approval.proposal))
    require(
        attempt.plan.fingerprint() == approval.rollout_plan_digest,
        "copy_differs",
        "attempt.plan is not what was approved",
    )
    when = f"at {approval.approved_at:%Y-%m-%d %H:%M:%S}, until {approval.expires_at:%Y-%m-%d %H:%M:%S %Z}"
    return "approval", f"{approval.approved_by.name} approved {approval.action} on {approval.target} {when}"


def _check_waiver(waiver: Waiver, audit: Audit) -> tuple[str, str]:
    _check_copies("attempt", audit.attempt, {"release_attempt_id": waiver.release_attempt_id})
    return "waiver", f"{waiver.by.name} waived the {waiver.kind} check: {waiver.reason}"


def _check_operation(
    operation: AuditedOperation,
    earlier: Sequence[AuditedOperation],
    attempt: AuditedAttempt,
    by_id: dict[str, Approval],
) -> None:
    """A step rests on approvals of its own action; a rollback, on those of the step that it undoes."""
    name, rollback = f"operation {operation.operation_id}", operation.action == ROLL_BACK
    require(
        operation.approval_ids and by_id.keys() >= set(operation.approval_ids),
        "no_approval",
        f"{name}: its approvals are not in the file",
    )
    undone = next((each for each in earlier if each.operation_id == operation.undoes), None)
    require(undone if rollback else operation.undoes is None, "no_approval", f"{name}: undoes no earlier operation")
    for approval in map(by_id.__getitem__, operation.approval_ids):
        action = (undone or operation).action
        require(
            approval.action == action, "wrong_action", f"{name}: its approval is for {approval.action}, not {action}"
        )
        signed = {
            "operation_id": ids.operation_id(attempt.release_attempt_id, operation.action, operation.try_number),
            "target": approval.target,
            "artifact_digest": approval.candidate_artifact_digest,
            "baseline_digest": approval.baseline.digest,
        }
        _check_copies(name, operation, signed)
    fits = operation.weight_percent == 0 if rollback else action_for(operation.weight_percent) == operation.action
    require(fits, "copy_differs", f"{name}: {operation.weight_percent}% is not what {operation.action} allows")


def _check_copies(where: str, copy: Model, signed: dict[str, Any]) -> None:
    for field, value in signed.items():
        found = getattr(copy, field)
        require(found == value, "copy_differs", f"{where}: {field} is {found}, but what was signed says {value}")


def _parse(text: str, name: str) -> Audit:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name}: not valid JSON: {error}") from error
    if not isinstance(document, dict) or document.get("kind") != "releasegate-audit":
        raise BadInput(f"{name}: not an audit file; `releasegate audit export ID` writes one")
    return Audit.model_validate(document)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A person would read the first of two equal keys, and the parser the last."""
    found = dict(pairs)
    require(len(found) == len(pairs), "malformed", "an object in it has the same key twice")
    return found
