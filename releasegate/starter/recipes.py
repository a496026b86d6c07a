"""How each kind of project is built into one file, and tested into JUnit reports."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from releasegate.errors import BadInput
from releasegate.files import read_text

_MAX_MANIFEST_BYTES = 5_000_000
_ZIP = "cd out/app && python3 -m zipfile -c ../app.zip ."
_NOT_FOR_TESTS = re.compile(r"(pytest|ruff|mypy|black|flake8|isort|pre-commit|tox)(?![\w-])", re.IGNORECASE)


class Kind(StrEnum):
    PYTHON = "python"
    MAVEN = "maven"
    GRADLE = "gradle"
    NPM = "npm"


class Recipe(NamedTuple):
    build: list[str]
    artifact: str
    test: list[str]
    reports: str
    protected: list[str]


def detect(folder: Path) -> Kind:
    """A package.json often serves only another project's front end or tooling, so it comes after the others."""
    marks = (
        (Kind.MAVEN, ("pom.xml",)),
        (Kind.GRADLE, ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")),
        (Kind.PYTHON, ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")),
        (Kind.NPM, ("package.json",)),
        (Kind.PYTHON, ("*.py", "src/**/*.py", "tests/*.py")),
    )
    for kind, patterns in marks:
        if any(any(folder.glob(pattern)) for pattern in patterns):
            return kind
    raise BadInput(
        f"{folder}: holds no Python, Maven, Gradle or npm project; name the service's folder, or choose with --kind"
    )


def recipe_for(kind: Kind, folder: Path) -> Recipe:
    return {Kind.PYTHON: _python, Kind.MAVEN: _maven, Kind.GRADLE: _gradle, Kind.NPM: _npm}[kind](folder)


def _python(folder: Path) -> Recipe:
    manifest = _manifest(folder / "pyproject.toml", tomllib.loads)
    project, poetry = manifest.get("project", {}), manifest.get("tool", {}).get("poetry", {})
    build = ["mkdir -p out/app", "cp -R src/. out/app" if (folder / "src").is_dir() else _copy("tests", "test")]
    if _requirements(folder / "requirements.txt"):
        build += _pip("out/app", ["-r", "requirements.txt"])
    elif project.get("dependencies"):
        build += _pip("out/app", project["dependencies"])
    elif len(poetry.get("dependencies", ())) > 1 or (folder / "setup.py").exists() or project.get("dynamic"):
        build = _pip("out/app", ["."])

    groups = project.get("optional-dependencies", {}) | manifest.get("dependency-groups", {})
    wanted: list[object] = next((groups[name] for name in ("test", "tests", "testing", "dev") if name in groups), [])
    tools = [each for each in wanted if isinstance(each, str) and not _NOT_FOR_TESTS.match(each)]
    for name in ("requirements-test.txt", "requirements-dev.txt", "test-requirements.txt"):
        tools += ["-r", name] if _requirements(folder / name) else []
    test = [
        "python3 -m zipfile -e out/app.zip out/app",
        *(_pip("out/tools", ["pytest", *tools]) if tools else []),
        *([] if tools else [f"python3 -m pytest --version || ({' && '.join(_pip('out/tools', ['pytest']))})"]),
        "PYTHONPATH=out/app:out/tools python3 -m pytest --ignore=out --junitxml=out/unit.xml",
    ]
    return Recipe([*build, _ZIP], "out/app.zip", test, "out/unit.xml", _folders(folder, "tests", "test"))


def _maven(folder: Path) -> Recipe:
    maven = "sh mvnw -B" if (folder / "mvnw").exists() else "mvn -B"
    pom = read_text(folder / "pom.xml", _MAX_MANIFEST_BYTES) if (folder / "pom.xml").exists() else ""
    suffix = "war" if re.search(r"<packaging>\s*war\s*<", pom) else "jar"
    build = [f"{maven} -DskipTests package", _largest("target", suffix)]
    reports = "**/target/surefire-reports/TEST-*.xml"
    return Recipe(build, f"out/app.{suffix}", [f"{maven} test"], reports, ["**/src/test/**"])


def _gradle(folder: Path) -> Recipe:
    gradle = "sh gradlew --no-daemon" if (folder / "gradlew").exists() else "gradle --no-daemon"
    build = [f"{gradle} assemble", _largest("build/libs", "jar")]
    return Recipe(build, "out/app.jar", [f"{gradle} test"], "**/build/test-results/test/*.xml", ["**/src/test/**"])


def _npm(folder: Path) -> Recipe:
    manifest = _manifest(folder / "package.json", json.loads)
    packages, scripts = (
        manifest.get("dependencies", {}) | manifest.get("devDependencies", {}),
        manifest.get("scripts", {}),
    )
    install = ["npm ci" if (folder / "package-lock.json").exists() else "npm install"] if packages else []
    prepare = [*install, *(["npm run build"] if "build" in scripts else [])]
    runners = {
        "vitest": ["npx vitest run --reporter=junit --outputFile=out/unit.xml"],
        "jest": [
            *([] if "jest-junit" in packages else ["npm install --no-save jest-junit"]),
            "JEST_JUNIT_OUTPUT_FILE=out/unit.xml npx jest --ci --reporters=default --reporters=jest-junit",
        ],
        "mocha": ["npx mocha --reporter xunit --reporter-option output=out/unit.xml"],
    }
    builtin = ["node --test --test-reporter=junit --test-reporter-destination=out/unit.xml"]
    test = next((commands for name, commands in runners.items() if name in packages), builtin)
    build = [
        *prepare,
        *(["npm prune --omit=dev"] if packages else []),
        "mkdir -p out/app",
        _copy("test", "tests"),
        _ZIP,
    ]
    protected = [*_folders(folder, "test", "tests"), "__tests__", "*.test.*", "*.spec.*"]
    return Recipe(build, "out/app.zip", [*prepare, *test], "out/unit.xml", protected)


def _copy(*left_out: str) -> str:
    return f"tar -cf - {' '.join(f'--exclude=./{name}' for name in ('out', *left_out))} . | tar -xf - -C out/app"


def _pip(target: str, arguments: list[str]) -> list[str]:
    """From a new environment, since the builder's own Python may have no pip."""
    return ["python3 -m venv out/venv", f"out/venv/bin/pip install --target {target} {shlex.join(arguments)}"]


def _largest(folder: str, suffix: str) -> str:
    """Where a build makes several, the largest is the one that holds its dependencies."""
    found = f"find . -path '*/{folder}/*.{suffix}' ! -path '*/{folder}/*/*' -exec ls -S {{}} +"
    return f'mkdir -p out && cp "$({found} | sed -n 1p)" out/app.{suffix}'


def _folders(folder: Path, *names: str) -> list[str]:
    return [f"{name}/**" for name in names if (folder / name).is_dir()]


def _requirements(path: Path) -> list[str]:
    lines = map(str.strip, read_text(path, _MAX_MANIFEST_BYTES).splitlines()) if path.exists() else ()
    return [line for line in lines if line and not line.startswith("#") and not _NOT_FOR_TESTS.match(line)]


def _manifest(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return dict(parse(read_text(path, _MAX_MANIFEST_BYTES))) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path}: cannot be parsed: {error}") from error
