"""Reaches a `remit serve` for the commands that take `--server`. The token comes from REMIT_TOKEN."""

import json
import os
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from remit.core.errors import ConflictError, RunError, UsageError
from remit.core.threads import run_blocking


class Remote:
    def __init__(self, url: str) -> None:
        self._url, self._token = url.rstrip("/"), os.environ.get("REMIT_TOKEN", "").strip()
        if urlsplit(url).scheme not in ("http", "https"):
            raise UsageError(f"--server is {url!r}. It should look like https://remit.example.com.")
        if not self._token or not self._token.isprintable():
            raise UsageError("--server needs a token. Set REMIT_TOKEN to one from `remit token create`.")

    def json(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(self.send(method, path, json=body) or b"null")

    def send(self, method: str, path: str, **body: Any) -> bytes:
        status, data = run_blocking(self._request(method, path, body))
        if status < 300:
            return data
        try:
            detail = json.loads(data)["detail"]
        except (ValueError, KeyError, TypeError):
            detail = "Check that --server names a Remit server."
        raise (ConflictError if status == 409 or status >= 500 else UsageError)(
            f"{self._url} answered {status}. {detail}"
        )

    async def _request(self, method: str, path: str, body: dict[str, Any]) -> tuple[int, bytes]:
        import aiohttp

        headers, timeout = {"Authorization": f"Bearer {self._token}"}, aiohttp.ClientTimeout(sock_connect=10)
        try:
            async with (
                aiohttp.ClientSession(headers=headers, timeout=timeout) as session,
                session.request(method, self._url + path, allow_redirects=False, **body) as response,
            ):
                return response.status, await response.read()
        except aiohttp.ClientError as error:
            raise RunError("external", "unreachable", f"Cannot reach {self._url} ({error}). Check --server.") from None


class RemoteSandbox:
    """As much of `Sandbox` as the server offers."""

    def __init__(self, remote: Remote, sandbox: str) -> None:
        self._remote, self._path, self.id = remote, f"/v1/sandboxes/{quote(sandbox, safe='')}", sandbox

    def exec(self, command: Sequence[str], *, timeout: float | None, cwd: str, input: Any, on_output: Any) -> Any:
        if input is not None:
            raise UsageError("--stdin does not work with --server. Upload the file first.")
        done = self._remote.json(
            "POST", f"{self._path}/exec", {"command": command, "cwd": cwd, "timeout": timeout or 3600}
        )
        for stream in ("stdout", "stderr") if on_output else ():
            on_output(stream, done[stream].encode())
        return SimpleNamespace(**done)

    def upload(self, path: str, data: bytes) -> None:
        self._remote.send("PUT", f"{self._path}/files?{urlencode({'path': path})}", data=data)

    def download(self, path: str) -> bytes:
        return self._remote.send("GET", f"{self._path}/files?{urlencode({'path': path})}")

    def snapshot(self, name: str | None) -> Any:
        if name is not None:
            raise UsageError("--name does not work with --server. Leave it out.")
        return SimpleNamespace(**self._remote.json("POST", f"{self._path}/snapshots"))

    def info(self) -> Any:
        return self._remote.json("GET", self._path)

    def delete(self, *, discard: bool) -> None:
        self._remote.send("DELETE", self._path)

    def __enter__(self) -> "RemoteSandbox":
        return self

    def __exit__(self, *error: object) -> None:
        pass
