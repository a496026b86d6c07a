"""`evidence verify` on real envelopes and bundles."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ec import SECP256R1
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from releasegate.evidence.attestations import same_repository
from tests.support.signing import Signer

PUBLIC, PRIVATE = "gh-reusable-workflow.sigstore.json", "gh-private-repo-no-tlog.sigstore.json"
ZERO = "sha256:" + "0" * 64


@pytest.fixture
def bundles(shared_data):
    return json.loads((shared_data / "sigstore/expected.json").read_text())["bundles"]


@pytest.fixture
def check(shared_data, bundles, command, tmp_path):
    def run(name, edit=None, **changes):
        facts, file = bundles[name], shared_data / "sigstore" / name
        if edit:
            document = json.loads(file.read_text())
            (file := tmp_path / name).write_bytes(edit(document) or json.dumps(document).encode())
        options = {
            "subject": ":".join(*facts["subject"][0]["digest"].items()),
            "identity": facts["identity"],
            "issuer": facts["issuer"],
            "repository": facts["source_repo"],
            "commit": facts["source_commit"],
            "trusted_root": shared_data / "sigstore" / facts["trusted_root"],
        } | changes
        flags = (f"--{key.replace('_', '-')}={value}" for key, value in options.items() if value is not None)
        done = command("evidence", "verify", file, "--json", *flags)
        assert done.code == (2 if "error" in done.json else 0 if done.json["valid"] else 1)
        return done.json.get("error", done.json).get("code", "valid")

    return run


def test_real_bundles_verify(bundles, check):
    assert len(bundles) > 5
    assert {name: check(name) for name in bundles} == {
        name: "unsupported_bundle" if facts["log_entries"] == ["intoto/0.0.2"] else "valid"
        for name, facts in bundles.items()
    }


@pytest.mark.parametrize("name", [PUBLIC, PRIVATE])
def test_a_wrong_subject_identity_issuer_repository_or_commit_fails(name, bundles, check):
    identity = bundles[name]["identity"]
    assert check(name, subject=ZERO) == "wrong_subject"
    assert check(name, identity=identity[:-1]) == "wrong_identity"
    assert check(name, identity=identity.partition("@")[0] + "@*") == "valid"
    assert check(name, identity="https://github.com/*") == "usage"
    assert check(name, issuer="https://gitlab.example.com") == "wrong_issuer"
    assert check(name, repository="https://github.com/github/artifact-attestations-workflows") == "wrong_repository"
    assert check(name, commit="0" * 40) == "wrong_commit"
    assert check(name, subject=None) == check(name, repository=None) == "usage"


def test_the_root_decides_what_proof_is_needed(shared_data, check, tmp_path):
    roots = shared_data / "sigstore/roots"
    assert check(PUBLIC, trusted_root=None) == "valid"
    assert check(PRIVATE, trusted_root=None) == "bad_bundle"
    assert (
        check(PUBLIC, trusted_root=roots / "staging.json")
        == check(PUBLIC, trusted_root=roots / "github.json")
        == "bad_bundle"
    )
    assert (
        check("rekor-v2-staging.sigstore.json", lambda it: it["verificationMaterial"]["tlogEntries"].clear())
        == "bad_bundle"
    )
    lines = (json.dumps(json.loads((roots / name).read_text())) for name in ("public-good.json", "github.json"))
    (both := tmp_path / "roots.jsonl").write_text("\n".join(lines))
    assert check(PUBLIC, trusted_root=both) == check(PRIVATE, trusted_root=both) == "valid"


@pytest.mark.parametrize("part", ["certificateAuthorities", "timestampAuthorities"])
def test_a_private_bundle_needs_both_of_its_authorities(shared_data, check, tmp_path, part):
    github, public = (
        json.loads((shared_data / f"sigstore/roots/{it}.json").read_text()) for it in ("github", "public-good")
    )
    for authority in github[part]:
        authority["certChain"] = public[part][-1]["certChain"]
    (root := tmp_path / "root.json").write_text(json.dumps(github))
    assert check(PRIVATE, trusted_root=root) == "bad_bundle"


def test_a_changed_bundle_fails(check):
    def other_payload(bundle):
        payload = base64.b64decode(bundle["dsseEnvelope"]["payload"]) + b" "
        bundle["dsseEnvelope"]["payload"] = base64.b64encode(payload).decode()

    def other_signature(bundle):
        """The twin of an ECDSA signature is valid too, but is not the one that was timestamped or logged."""
        entry = bundle["dsseEnvelope"]["signatures"][0]
        r, s = decode_dss_signature(base64.b64decode(entry["sig"]))
        entry["sig"] = base64.b64encode(encode_dss_signature(r, SECP256R1.group_order - s)).decode()

    for name in (PUBLIC, PRIVATE):
        assert check(name, other_payload) == "bad_signature"
        assert check(name, other_signature) == "bad_bundle"
        assert check(name, lambda it: it.update(mediaType="text/plain")) == "bad_bundle"
    assert check(PRIVATE, lambda it: it["verificationMaterial"]["timestampVerificationData"].clear()) == "bad_bundle"
    assert (
        check(PUBLIC, lambda it: it["verificationMaterial"]["tlogEntries"][0].update(integratedTime="1716578999"))
        == "bad_bundle"
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda it: json.dumps(it, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda it: json.dumps(it).encode("utf-16"),
        lambda it: Signer(1).provenance(ZERO, "elsewhere", "0" * 40) + f"\n{json.dumps(it)}\n\n".encode(),
        lambda it: json.dumps([{"attestation": {"bundle": it}, "verificationResult": {}}]).encode(),
        lambda it: json.dumps({"attestations": [{"bundle": it, "repository_id": 1}]}).encode(),
    ],
    ids=["bom", "utf-16", "lines", "gh-verify", "api"],
)
def test_a_bundle_is_found_however_it_was_saved(check, saved):
    assert check(PRIVATE, saved) == "valid"


def test_real_envelopes_verify_with_their_own_key_only(shared_data, command):
    folder = shared_data / "dsse"
    expected = json.loads((folder / "expected.json").read_text())["envelopes"]
    assert expected
    for name, facts in expected.items():
        subject = ["--subject", ":".join(*facts["subject"][0]["digest"].items())] if "subject" in facts else []
        for key in folder.glob("*.pem"):
            done = command("evidence", "verify", folder / name, "--key", key, *subject)
            assert done.code == (0 if key.name == facts["public_key"] else 1), (name, key.name)
        assert (
            command("evidence", "verify", folder / name, "--key", folder / facts["public_key"], "--subject", ZERO).code
            == 1
        )


def test_key_signed_provenance_is_held_to_its_repository_and_commit(shared_data, command):
    folder = shared_data / "dsse"
    subject = "sha256:7e9b6e7ba2842c91cf49f3e214d04a7a496f8214356f41d81a6e6dcad11f11e3"
    start = ("evidence", "verify", folder / "cloud-build-kms.envelope.json", "--subject", subject)
    start += ("--key", folder / "cloud-build-kms.pub.pem", "--repository")
    repository, commit = "https://github.com/khalkie/gcb-prod-prov", "2ce3f90facdb51aeb950d5bc641e981be61fdf48"
    assert command(*start, repository, "--commit", commit).code == 0
    assert command(*start, repository, "--commit", "0" * 40).code == 1
    assert command(*start, repository[:-1], "--commit", commit).code == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no DSSE envelope"),
        (b"{", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"payloadType": 1}', "needs payloadType"),
        (b'{"messageSignature": {}}', "bare signature"),
        (b'{"payloadType": "", "payload": "", "signatures": []}' * 101, "limit of 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_attestation_is_bad_input(command, tmp_path, data, cause):
    (tmp_path / "key.pem").write_text(Signer(1).pem)
    (tmp_path / "file").write_bytes(data)
    done = command("evidence", "verify", tmp_path / "file", "--key", tmp_path / "key.pem", "--subject", ZERO)
    assert (done.code, cause in done.err) == (2, True)


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("git+https://github.com/Acme/Shop.git@refs/heads/main", True),
        ("git@github.com:acme/shop.git", True),
        ("https://github.com/acme/shop/", True),
        ("https://github.com/acme/shop-fork", False),
        ("https://github.com@git.example.com/acme/shop", False),
        ("https://github.com:8443/acme/shop", False),
    ],
)
def test_spellings_of_one_repository_are_equal(other, same):
    assert same_repository(other, "https://github.com/acme/shop") is same
