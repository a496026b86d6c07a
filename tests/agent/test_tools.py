"""The tools on a checkout."""

import codecs
import io
import json
from types import SimpleNamespace

import pytest

from releasegate.agent.script_file import read_script
from releasegate.agent.toolbox import Toolbox
from releasegate.agent.tools import TOOLS
from releasegate.agent.workspace import Workspace
from releasegate.errors import BadInput
from tests.support.agents import archive


@pytest.fixture
def checkout(tmp_path):
    opened = []

    def make(files, links=(), **rules):
        opened.append(workspace := Workspace.from_stream(io.BytesIO(archive(files, links)), tmp_path, **rules))
        toolbox = Toolbox(workspace, gateway=None)
        return SimpleNamespace(call=lambda tool, **arguments: toolbox.call(tool, arguments), workspace=workspace)

    yield make
    for workspace in opened:
        workspace.close()


@pytest.mark.parametrize(
    ("mark", "encoding", "newline", "word"),
    [
        (b"", "utf-8", "\n", "café"),
        (b"", "utf-8", "\r\n", "café"),
        (b"", "utf-8", "\r", "café"),
        (codecs.BOM_UTF8, "utf-8", "\r\n", "café"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n", "café"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n", "café"),
        (b"", "cp1252", "\r\n", "café…"),
        (b"", "shift-jis", "\n", "日本語"),
    ],
)
def test_an_edit_changes_only_the_bytes_that_it_names(checkout, mark, encoding, newline, word):
    def saved(*lines):
        return mark + newline.join((f"# {word}", *lines)).encode(encoding)

    tools = checkout({"a.py": saved("x = 1", "y = 2")})
    assert "a.py:2: x = 1" in tools.call("search_files", text="x = 1").text
    assert tools.call("read_file", path="a.py").text.endswith("2\tx = 1\n3\ty = 2")

    assert not tools.call("edit_file", path="a.py", old="x = 1\ny", new="x = 3\nz = 0\ny").failed

    assert tools.workspace.edits == {"a.py": saved("x = 3", "z = 0", "y = 2")}


def test_mixed_line_endings_stay_where_they_were_not_edited(checkout):
    tools = checkout({"a": b"one\r\ntwo\nthree\r\n"})
    tools.call("edit_file", path="a", old="three", new=r"\1 $x")
    assert tools.workspace.edits["a"] == b"one\r\ntwo\n\\1 $x\r\n"


def test_rewriting_a_file_keeps_its_mark_and_line_endings(checkout):
    tools = checkout({"a": codecs.BOM_UTF8 + b"one\r\n"})
    tools.call("write_file", path="a", content="two\nthree\n")
    assert tools.workspace.edits["a"] == codecs.BOM_UTF8 + b"two\r\nthree\r\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("read_file", {"path": "../secret"}, "outside the repository"),
        ("write_file", {"path": "/svc/x", "content": ""}, "outside the repository"),
        ("write_file", {"path": "svc/.git/config", "content": ""}, "git's own folder"),
        ("write_file", {"path": "other/x", "content": ""}, "outside the service's folder"),
        ("read_file", {"path": "svc/link"}, "symbolic link"),
        ("write_file", {"path": "svc/link", "content": ""}, "symbolic link"),
        ("write_file", {"path": "svc/link/x", "content": ""}, "is not a folder"),
        ("write_file", {"path": "svc/tests", "content": ""}, "is a folder"),
        ("write_file", {"path": "svc/new", "content": "\ud800"}, "valid text"),
        ("edit_file", {"path": "svc/tests/t.py", "old": "x", "new": "y"}, "protected path"),
        ("delete_file", {"path": "svc/tests/t.py"}, "protected path"),
        ("edit_file", {"path": "svc/logo.png", "old": "PNG", "new": "GIF"}, "binary file"),
        ("write_file", {"path": "svc/logo.png", "content": "x"}, "binary file"),
        ("edit_file", {"path": "svc/old.txt", "old": "a", "new": "b"}, "2 times"),
        ("edit_file", {"path": "svc/old.txt", "old": "z", "new": "b"}, "does not contain"),
        ("edit_file", {"path": "svc/old.txt", "old": "c", "new": "ü"}, "encoding is unknown"),
        ("read_file", {"file": "svc/old.txt"}, 'no key "file"'),
        ("delete_file", {"path": "svc/none"}, "no such file"),
        ("prepare_release_candidate", {"summary": "Nothing"}, "nothing to propose"),
        ("approve", {}, 'no tool "approve"'),
    ],
)
def test_a_call_that_cannot_be_done_says_why_and_changes_nothing(checkout, tool, arguments, cause):
    files = {"svc/tests/t.py": b"x", "svc/logo.png": b"\x89PNG\0\0", "svc/old.txt": b"caf\xe9 a"}
    tools = checkout(files, {"svc/link": "../../elsewhere"}, folder="svc", protected=("tests/**",))
    result = tools.call(tool, **arguments)
    assert result.failed
    assert cause in result.text
    assert tools.workspace.edits == {}


def test_listing_and_searching_see_edits_and_an_undone_edit_is_no_change(checkout):
    tools = checkout({"a.py": b"old", "tests/t.py": b"old", "caf\udce9": b""}, protected=("tests/**",))
    tools.call("delete_file", path="a.py")
    tools.call("write_file", path="tests/new.py", content="OLD")
    assert tools.call("list_files").text.split("\n") == ["3 files", "caf\\udce9", "tests/new.py", "tests/t.py"]
    assert tools.call("search_files", text="old", ignore_case=True, glob="*.py").headline == "2 matching lines"

    tools.call("write_file", path="a.py", content="old")
    tools.call("delete_file", path="tests/new.py")
    assert tools.workspace.edits == {}


def test_in_a_repository_of_50000_files_every_answer_is_small_and_only_the_edit_is_sent(checkout):
    files = {f"pkg{n % 50}/m{n}.py": b"import os\n" for n in range(50_000)}
    tools = checkout(files | {"pkg9/z.py": b"NEEDLE = 1\n" + (b"x" * 5000 + b"\n") * 500})

    listing, common = tools.call("list_files"), tools.call("search_files", text="import")
    assert listing.headline.startswith("50,001 files")
    assert "pkg9/ (1,001 files)" in listing.text
    assert common.headline.startswith("more than 100 matches")
    assert max(len(it.text) for it in (listing, common, tools.call("read_file", path="pkg9/z.py"))) < 45_000
    assert tools.call("list_files", path="pkg9", offset=1000).text.endswith("\npkg9/z.py")
    assert tools.call("search_files", text="NEEDLE").text.endswith("pkg9/z.py:1: NEEDLE = 1")
    tools.call("edit_file", path="pkg9/z.py", old="= 1", new="= 2")
    assert [edit.path for edit in tools.workspace.changes().files] == ["pkg9/z.py"]


def test_tool_schemas_hold_no_unions_or_references():
    assert not [word for word in ("anyOf", "$ref", "null") if word in json.dumps([it.schema for it in TOOLS.values()])]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (file := tmp_path / "s.json").write_bytes('{"steps": [\r\n{"say": "é"}]}'.encode(encoding))
    assert read_script(file).steps[0].say == "é"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"steps": [{"tol": "x"}]}', 'did you mean "tool"'),
        ("{", "not valid JSON"),
        ('{"steps": [{}]}', "a step needs"),
    ],
)
def test_a_bad_script_names_its_cause(tmp_path, text, cause):
    (file := tmp_path / "s.json").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_script(file)
