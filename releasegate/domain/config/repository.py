"""The keys of `[services.NAME]` that say where its source lives."""

from releasegate.domain.config.values import Section, SecureUrl


class Repository(Section):
    repository: str
    branch: str = "main"
    path: str = ""  # the service's folder within the repository
    token_secret: str | None = None
    github_api: SecureUrl | None = None
    protected_paths: tuple[str, ...] = ()
