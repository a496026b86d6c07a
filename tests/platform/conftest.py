import json
from pathlib import Path

import pytest

from releasegate.config_file import load_config
from tests.support.programs import need
from tests.support.template import Deployed


@pytest.fixture(scope="session")
def config():
    return load_config(Path(__file__).with_name("everything.toml"))


@pytest.fixture(scope="session")
def synthesize(tmp_path_factory):
    """Gives the file of a configuration's template. The bundles hold no packages, which changes only their keys."""
    need("node")

    def make(config, local=False, prepare=lambda app: None):
        from infra.app import build_app
        from infra.bundles import bundles_for_emulator

        folder = tmp_path_factory.mktemp("assembly")
        app = build_app(config, bundles_for_emulator(config, folder), local=local, out_dir=folder)
        prepare(app)
        app.synth()
        return folder / f"{config.stack.name}.template.json"

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CDK_VALIDATION", "false")  # eight seconds each time; test_packaging.py runs it once
        patch.setenv("JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION", "20")
        yield make


@pytest.fixture(scope="session")
def template_file(synthesize, config):
    return synthesize(config)


@pytest.fixture(scope="session")
def template(template_file):
    return json.loads(template_file.read_text())


@pytest.fixture(scope="session")
def aws(template):
    return Deployed(template)
