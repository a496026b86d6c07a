"""The configured repository, reached over git's own protocols."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError
from dulwich.client import GitClient, HTTPUnauthorized, LocalGitClient, get_transport_and_path_from_url
from dulwich.errors import ChecksumMismatch, GitProtocolError, NotGitRepository
from dulwich.object_store import MissingObjectFinder
from dulwich.objects import ObjectID
from dulwich.pack import generate_unpacked_objects
from dulwich.refs import Ref
from dulwich.repo import Repo

from releasegate.domain.config.repository import Repository
from releasegate.errors import BadInput, Forbidden, Refused, Unreachable

TIMEOUT_SECONDS = 60
Refs = dict[str, ObjectID]


class Origin:
    def __init__(self, config: Repository, secret: Callable[[str], str]) -> None:
        self.config, self.url, self._secret = config, config.repository, secret

    @cached_property
    def token(self) -> str | None:
        """The secret holds the token itself, or JSON with the key "token", as the AWS console saves it."""
        if (name := self.config.token_secret) is None:
            return None
        try:
            value = self._secret(name)
        except ClientError as error:
            code = error.response["Error"]["Code"]
            raise Refused(f'the secret "{name}" cannot be read ({code}); check token_secret', "no_token") from error
        try:
            token = json.loads(value)["token"] if value.startswith("{") else value
        except (ValueError, KeyError):
            token = None
        if not isinstance(token, str) or not token or not all("!" <= char <= "~" for char in token):
            raise Refused(f'the secret "{name}" must hold a token, or JSON like {{"token": "..."}}', "no_token")
        return token

    def refs(self) -> Refs:
        """HEAD, branches and tags. Other refs are left out: on GitHub, anyone can write refs/pull/."""
        with self._connection() as (client, path):
            found = {name.decode(errors="replace"): sha for name, sha in client.get_refs(path).refs.items()}
        return {
            name: sha
            for name, sha in found.items()
            if sha and (name == "HEAD" or name.startswith(("refs/heads/", "refs/tags/"))) and not name.endswith("^{}")
        }

    def fetch(self, into: Repo, wanted: list[ObjectID]) -> None:
        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            return wanted

        with self._connection() as (client, path):
            if isinstance(client, LocalGitClient):
                _copy(path, into, wanted)
            else:
                client.fetch(path, into, determine_wants=wants)

    def push(self, source: Repo, commit: ObjectID, branch: str) -> None:
        """Creates the branch. One that exists is left alone, since people may have added to it."""
        name = Ref(f"refs/heads/{branch}".encode())

        def pack(have: Set[ObjectID], want: Set[ObjectID], **options: Any) -> Any:
            return source.generate_pack_data({sha for sha in have if sha in source.object_store}, set(want), **options)

        with self._connection() as (client, path):
            result = client.send_pack(path, lambda refs: {} if name in refs else {name: commit}, pack)
        if cause := (result.ref_status or {}).get(name):
            raise Refused(f"{self.url} refused the branch {branch}: {cause}", "push_refused")

    @contextmanager
    def _connection(self) -> Iterator[tuple[GitClient, bytes]]:
        client: GitClient
        if "://" not in self.url:
            client, path = LocalGitClient(), self.url
        else:
            login: dict[str, Any] = {"username": self.config.token_user, "password": self.token} if self.token else {}
            client, path = get_transport_and_path_from_url(self.url, **login)
            if self.url.startswith("http"):
                client.pool_manager.connection_pool_kw["timeout"] = TIMEOUT_SECONDS  # type: ignore[attr-defined]
        try:
            yield client, path.encode()
        except NotGitRepository as error:
            private = ", and that token_secret can read it if it is private" if "://" in self.url else ""
            raise BadInput(
                f"{self.url}: no git repository there; check `repository`{private}", "no_repository"
            ) from error
        except (HTTPUnauthorized, GitProtocolError, ChecksumMismatch, OSError, zlib.error) as error:
            if isinstance(error, HTTPUnauthorized) or "http resp 403" in str(error):
                raise Forbidden(self._denial(), "repository_denied") from error
            raise Unreachable(f"{self.url}: cannot be reached: {error}", "repository_unreachable") from error

    def _denial(self) -> str:
        if self.config.token_secret is None:
            return f"{self.url}: is private or does not exist; name a Secrets Manager secret in token_secret"
        return f'{self.url}: refused the token in "{self.config.token_secret}"; check its expiry and its permissions'


def _copy(path: bytes, into: Repo, wanted: list[ObjectID]) -> None:
    """dulwich's own local fetch fails on a shallow clone."""
    with Repo(path) as local:
        store, shallow = local.object_store, local.get_shallow()
        have = [sha for sha in iter(into.get_graph_walker().next, None) if sha in store]
        try:
            missing = list(MissingObjectFinder(store, have, wanted, shallow=shallow))
            into.object_store.add_pack_data(len(missing), generate_unpacked_objects(store, missing, deltify=False))
        except KeyError as error:
            raise BadInput(
                f"{local.path}: lacks some of its objects; clone it without --filter", "no_repository"
            ) from error
        into.update_shallow(shallow, None)
