"""Moves files through presigned URLs. Those are credentials, so no message repeats one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

import urllib3

from releasegate.errors import NotFound, Unreachable
from releasegate.web import pool_for

_RETRIES = urllib3.Retry(3, backoff_factor=0.3, status_forcelist=(500, 502, 503, 504), redirect=False)


@contextmanager
def download(url: str, what: str) -> Iterator[IO[bytes]]:
    try:
        with pool_for(url).request("GET", url, preload_content=False, timeout=60, retries=_RETRIES) as reply:
            if reply.status != 200:
                raise (NotFound if reply.status == 404 else Unreachable)(
                    f"{what} is not available (HTTP {reply.status})"
                )
            yield cast(IO[bytes], reply)
    except urllib3.exceptions.HTTPError as error:
        raise Unreachable(f"{what} could not be downloaded: {type(error).__name__}") from None


def upload(url: str, data: bytes, what: str) -> None:
    try:
        status = pool_for(url).request("PUT", url, body=data, timeout=60, retries=_RETRIES).status
    except urllib3.exceptions.HTTPError as error:
        raise Unreachable(f"{what} could not be uploaded: {type(error).__name__}") from None
    if status != 200:
        raise Unreachable(f"{what} could not be uploaded (HTTP {status})")
