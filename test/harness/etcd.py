"""etcd on loopback, with one member or several."""

from __future__ import annotations

import json
import ssl
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.process import PATIENCE_SECONDS, Process, free_port, wait_until
from harness.tools import conda_package


class Etcd:
    def __init__(self, home: Path, count: int = 1, tls: tuple[Path, Path] | None = None) -> None:
        """tls is the authority's certificate and the servers' key with theirs. Clients then need
        a certificate too."""
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.tls = home, tls
        self.ports = [free_port() for _ in range(count)]
        self.peers = [f"http://127.0.0.1:{free_port()}" for _ in range(count)]
        self.members = [self.launch(index) for index in range(count)]
        for index in range(count):
            self.wait_until_serving(index)

    def origin(self, index: int) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.ports[index]}"

    def url(self, name: str, ports: Sequence[int] = ()) -> str:
        return f"etcd://{','.join(f'127.0.0.1:{port}' for port in ports or self.ports)}/{name}"

    def launch(self, index: int) -> Process:
        flags: dict[str, object] = {
            "name": f"m{index}",
            "data-dir": self.home / f"m{index}",
            "listen-client-urls": self.origin(index),
            "advertise-client-urls": self.origin(index),
            "listen-peer-urls": self.peers[index],
            "initial-advertise-peer-urls": self.peers[index],
            "initial-cluster": ",".join(f"m{i}={url}" for i, url in enumerate(self.peers)),
        }
        if self.tls:
            authority, pair = self.tls
            flags |= {"trusted-ca-file": authority, "cert-file": pair, "key-file": pair}
            flags |= {"client-cert-auth": "true"}
        words = [f"--{name}={value}" for name, value in flags.items()]
        program = conda_package("etcd") / "bin/etcd"
        return Process([program, *words], self.home / f"m{index}.log")

    def call(self, method: str, body: Mapping[str, object], index: int = 0) -> Any:
        context = None
        if self.tls:
            context = ssl.create_default_context(cafile=self.tls[0])
            context.load_cert_chain(self.tls[1])
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        url, data = f"{self.origin(index)}/v3/{method}", json.dumps(body).encode()
        with urllib.request.build_opener(*handlers).open(url, data, PATIENCE_SECONDS) as reply:
            return json.load(reply)

    def wait_until_serving(self, index: int) -> None:
        def answers() -> bool:
            try:
                return "header" in self.call("kv/range", {"key": "AA=="}, index)
            except OSError:
                return False

        wait_until(answers, "etcd serves")

    def key_count(self) -> int:
        every = {"key": "AA==", "range_end": "AA==", "count_only": True}
        return int(self.call("kv/range", every).get("count", 0))

    def require_user(self, name: str, password: str) -> None:
        for user in ("root", name):
            self.call("auth/user/add", {"name": user, "password": password})
        self.call("auth/role/add", {"name": "root"})
        for user in ("root", name):
            self.call("auth/user/grant", {"user": user, "role": "root"})
        self.call("auth/enable", {})
