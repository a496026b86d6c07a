"""An attempt's way from a commit to signed evidence."""

from releasegate.domain.model import Model


class Verification(Model):
    """Progress through the build and the suites, then their outcome."""
