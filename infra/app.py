"""What `cdk` runs. RELEASEGATE_CONFIG names the configuration, and RELEASEGATE_LOCAL=1 prepares for the emulator."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from aws_cdk import App, CliCredentialsStackSynthesizer

from infra.bundles import Bundles, bundles_for_aws, bundles_for_emulator
from infra.nag import acknowledge_exceptions
from infra.stack import GateStack
from releasegate.config_file import load_config
from releasegate.domain.config import Config
from releasegate.errors import ReleaseGateError
from releasegate.local.adaptation import for_local


def build_app(config: Config, bundles: Bundles, *, local: bool = False, out_dir: Path | None = None) -> App:
    app = App(
        outdir=str(out_dir) if out_dir else None, analytics_reporting=False, stack_traces=False, tree_metadata=False
    )
    # The emulator cannot assume the bootstrap roles. The resources are the same with either synthesizer.
    stack = GateStack(app, config, bundles, synthesizer=CliCredentialsStackSynthesizer() if local else None)
    if not local:
        acknowledge_exceptions(stack)
    return app


def main() -> None:
    local = os.environ.get("RELEASEGATE_LOCAL") == "1"
    if local:
        # The CDK's own check of the template is two thirds of a synthesis, and concerns only AWS.
        os.environ.setdefault("CDK_VALIDATION", "false")
    try:
        config = load_config(Path(os.environ.get("RELEASEGATE_CONFIG", "releasegate.toml")))
        config = for_local(config) if local else config
        with TemporaryDirectory() as folder:
            bundles = (bundles_for_emulator if local else bundles_for_aws)(config, Path(folder))
            build_app(config, bundles, local=local).synth()
    except ReleaseGateError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
