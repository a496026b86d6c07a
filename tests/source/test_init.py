import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from releasegate.cli.init import init
from releasegate.config_file import load_config
from releasegate.errors import BadInput
from tests.support.programs import need


@pytest.fixture
def start(repository, tmp_path):
    def start(folder="", **options):
        init(repository.path / folder, config=tmp_path / "releasegate.toml", **options)
        return next(load_config(tmp_path / "releasegate.toml").places())

    return start


def build_and_test(service, folder):
    """As the builder does: each command in its own shell."""
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for command in (*service.build.commands, *service.suites["unit"].commands):
        subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=folder, env=variables, check=True)
    (report,) = folder.glob(service.suites["unit"].reports)
    return zipfile.ZipFile(folder / service.build.artifact).namelist(), report.read_text()


def test_a_python_projects_commands_build_it_and_report_its_tests(start, repository):
    repository.commit({"tests/test_app.py": b"import app\ndef test_setting():\n    assert app.setting_3 == 3\n"})
    place = start()
    assert (place.name, place.service.repository) == ("shop/prod/main", str(repository.path))
    names, report = build_and_test(place.service, repository.path)
    assert names == ["app.py"] and 'name="test_setting"' in report


def test_an_npm_project_in_a_subfolder_is_built_and_tested_there(start, repository):
    need("node")
    test = b"require('node:test')('adds', () => require('node:assert').equal(require('..')(1), 2))"
    files = {"package.json": b"\xef\xbb\xbf{}", "index.js": b"module.exports = n => n + 1", "test/a.test.js": test}
    repository.commit({f"web/my app/{name}": data for name, data in files.items()})
    place = start("web/my app")
    assert (place.service_name, place.service.path) == ("my-app", "web/my app")
    names, report = build_and_test(place.service, repository.path / "web/my app")
    assert names == ["index.js", "package.json"] and 'name="adds"' in report


@pytest.mark.parametrize(
    ("files", "build", "test"),
    [
        ({"pom.xml": b"<project/>", "package.json": b"{}"}, "mvn -B -DskipTests package", "mvn -B test"),
        ({"build.gradle.kts": b"", "gradlew": b""}, "sh gradlew --no-daemon assemble", "gradlew --no-daemon test"),
        ({"package.json": json.dumps({"devDependencies": {"vitest": "3"}}).encode()}, "npm install", "vitest run"),
        ({"requirements.txt": "requests\r\n".encode("utf-16")}, "-r requirements.txt", "pytest"),
        (
            {"pyproject.toml": b'[project]\ndependencies = ["a>=1"]\n[dependency-groups]\ndev = ["b"]'},
            "'a>=1'",
            "pytest b",
        ),
    ],
)
def test_the_commands_follow_the_projects_own_files(start, repository, files, build, test):
    repository.commit(files)
    service = start().service
    assert build in "\n".join(service.build.commands) and test in "\n".join(service.suites["unit"].commands)


@pytest.mark.parametrize(
    "remote",
    ["git@git.example:acme/shop.git", "https://me:secret@git.example/acme/shop", "ssh://git@git.example:22/acme/shop"],
)
def test_the_origin_is_written_as_https_without_credentials(start, repository, remote):
    repository.git("remote", "add", "origin", remote)
    assert start().service.repository == "https://git.example/acme/shop"


def test_an_existing_file_is_replaced_only_when_asked(start, tmp_path):
    (tmp_path / "releasegate.toml").write_text("mine")
    with pytest.raises(BadInput, match="--force"):
        start()
    with pytest.raises(BadInput, match="not an email"):
        start(force=True, approver=["nobody"])
    assert (tmp_path / "releasegate.toml").read_text() == "mine"
    assert start(force=True, approver=["a@b.example"]).team.approvers == ("a@b.example",)
