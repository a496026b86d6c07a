"""Connections for plain HTTP calls."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from releasegate.domain.config.values import LOOPBACK


def pool_for(url: str) -> urllib3.PoolManager:
    """Honours the usual proxy variables, except on loopback."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if proxy and parts.hostname not in LOOPBACK and not proxy_bypass(parts.netloc):
        return urllib3.ProxyManager(proxy, maxsize=16)
    return urllib3.PoolManager(maxsize=16)
