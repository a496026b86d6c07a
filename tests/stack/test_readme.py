"""The README's commands, as it writes them. Its first two are this test run itself, and `test_demo.py`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from releasegate.demo import setup

ROOT = Path(__file__).parents[2]
QUICK_START, OWN_REPOSITORY = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def test_the_quick_start_is_what_ci_runs():
    commands = [line.split("#")[0].strip() for line in QUICK_START.splitlines()]
    assert commands == ["uv run releasegate demo", "uv run pytest"]


def test_every_link_between_pages_leads_to_a_file():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert len(links) > 50
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_the_commands_for_ones_own_repository_reach_awaiting_approval(tmp_path):
    repository = setup.make_repository(tmp_path / "shop")
    shutil.copy(setup.story_file("good.patch"), repository / "fix.patch")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RELEASEGATE_HOME": str(tmp_path / "home")}

    def shell(script):
        return subprocess.run(["bash", "-ec", script], cwd=repository, env=environment, capture_output=True, text=True)

    try:
        done = shell(OWN_REPOSITORY.replace("SERVICE/ENV/REGION", "shop/prod/main"))
    finally:
        shell("releasegate local down")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"shop/prod/main +AWAITING_APPROVAL", done.stdout)
