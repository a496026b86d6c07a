"""Two JVMs behind nginx, and the Prometheus that scrapes them."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SLOTS = ("blue", "green")
NGINX = """
daemon off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream checkout {{ {servers} }}
  server {{
    listen 127.0.0.1:{port};
    location = /routing {{ return 200 '{routing}'; }}
    location /orders/ {{ proxy_pass http://checkout; proxy_next_upstream off; }}
  }}
}}
"""


def find(program: str) -> str | None:
    """Debian puts nginx in /usr/sbin, which is not on a user's PATH."""
    return shutil.which(program) or shutil.which(program, path="/usr/sbin")


class Fleet:
    def __init__(self, folder: Path, inventory_url: str) -> None:
        self.folder, self.inventory_url = folder, inventory_url
        folder.mkdir(parents=True)
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
            self.ports = {n: s.getsockname()[1] for n, s in zip((*SLOTS, "nginx", "prometheus"), sockets, strict=True)}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.digests: dict[str, str] = {}  # what each slot runs

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.ports[name]}"

    def start(self, jar: bytes) -> None:
        targets = [{"targets": [f"127.0.0.1:{self.ports[slot]}" for slot in SLOTS]}]
        scrape = {"job_name": "checkout", "scrape_interval": "1s", "static_configs": targets}
        (self.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        self._spawn(
            "prometheus",
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=samples",
            f"--web.listen-address=127.0.0.1:{self.ports['prometheus']}",
        )
        digest = self.store(jar)
        self.run(digest, beside=None)
        self.route(digest)
        self._await("prometheus", "/api/v1/query?query=http_requests_total", lambda body: digest in body)

    def stop(self) -> None:
        for name in list(self.processes):
            self._end(name)

    def store(self, jar: bytes) -> str:
        """Kept under its own digest, so bytes other than the approved ones can never be asked for."""
        digest = f"sha256:{hashlib.sha256(jar).hexdigest()}"
        self._jar(digest).write_bytes(jar)
        return digest

    def has(self, digest: str) -> bool:
        return self._jar(digest).exists()

    def run(self, digest: str, beside: str | None) -> None:
        """Have a JVM serve this artifact, without disturbing the one that serves `beside`."""
        slot = self._slot(digest) or next(s for s in SLOTS if beside is None or self.digests.get(s) != beside)
        if self.digests.get(slot) != digest or self.processes[slot].poll() is not None:
            self._end(slot)
            settings = {"PORT": str(self.ports[slot]), "INVENTORY_URL": self.inventory_url, "ARTIFACT_DIGEST": digest}
            self._spawn(slot, "java", "-Xmx64m", "-XX:TieredStopAtLevel=1", "-jar", self._jar(digest).name, **settings)
            self.digests[slot] = digest
        self._await(slot, "/metrics", lambda body: digest in body)

    def route(self, live: str, canary: str | None = None, percent: int = 0) -> None:
        weights = {live: 100 - percent} | ({canary: percent} if canary else {})
        servers = (f"server 127.0.0.1:{self.ports[self._slot(d)]} weight={w} max_fails=0;" for d, w in weights.items())
        routing = json.dumps({"live_digest": live, "canary_digest": canary, "canary_percent": percent})
        text = NGINX.format(servers=" ".join(servers), port=self.ports["nginx"], routing=routing)
        (self.folder / "nginx.conf").write_text(text)
        if nginx := self.processes.get("nginx"):
            nginx.send_signal(signal.SIGHUP)
        else:
            self._spawn("nginx", "nginx", "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr")
        self._await("nginx", "/routing", lambda body: body == routing)

    def routing(self) -> dict:
        """From the configuration that nginx has loaded, rather than from what it was last told."""
        return json.loads(self._get("nginx", "/routing"))

    def _slot(self, digest: str) -> str:
        return next((slot for slot, running in self.digests.items() if running == digest), "")

    def _jar(self, digest: str) -> Path:
        return self.folder / f"{digest.removeprefix('sha256:')}.jar"

    def _spawn(self, name: str, program: str, *arguments: str, **variables: str) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            command, environment = [find(program) or program, *arguments], {"PATH": os.defpath, **variables}
            self.processes[name] = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)

    def _end(self, name: str) -> None:
        if process := self.processes.pop(name, None):
            process.terminate()
            process.wait()

    def _get(self, name: str, path: str) -> str:
        with DIRECT.open(self.url(name) + path, timeout=5) as reply:
            return reply.read().decode()

    def _await(self, name: str, path: str, ready: Callable[[str], bool]) -> None:
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.processes[name].poll() is None:
            with suppress(OSError):
                if ready(self._get(name, path)):
                    return
            time.sleep(0.1)
        raise OSError(f"{name} did not come up: {(self.folder / f'{name}.log').read_text()[-500:]}")
