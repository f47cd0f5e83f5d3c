"""Starts the Chromium on PATH, with no way to the network but the proxy."""

import os
import shutil
import tempfile
from contextlib import AsyncExitStack
from typing import Any

from playwright.async_api import BrowserContext, async_playwright

from remit.core.errors import RunError
from remit.core.network import NetworkPolicy
from remit.sandbox.proxy import Proxy

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--autofill-server-url=data:,",  # Otherwise it describes each form to its maker.
    "--disable-shared-workers",
]
# What these send cannot be told apart from reading.
_WITHOUT = "for (const name of ['RTCPeerConnection', 'webkitRTCPeerConnection', 'WebTransport']) delete window[name]"


async def open_context(stack: AsyncExitStack, proxy: Proxy, storage: Any) -> BrowserContext:
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        raise RunError("provisioning", "no_browser", "There is no Chromium on PATH. Run: apt install chromium")
    # Chromium's own requests, as for updates, go to a proxy that lists nothing, and stay out of the record.
    dead_end = Proxy(NetworkPolicy(), _ignore)
    for each in (dead_end, proxy):
        stack.push_async_callback(each.close)
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="remit-browser-", ignore_cleanup_errors=True))
    playwright = await stack.enter_async_context(async_playwright())
    browser = await playwright.chromium.launch(
        executable_path=program,
        args=_FLAGS,
        env={"PATH": os.environ.get("PATH", os.defpath), "HOME": home},
        proxy={"server": await dead_end.listen(), "bypass": "<-loopback>"},
        chromium_sandbox=os.geteuid() != 0,  # Chromium refuses to sandbox itself as root.
    )
    stack.push_async_callback(browser.close)
    context = await browser.new_context(
        proxy={"server": await proxy.listen(), "bypass": "<-loopback>"},
        storage_state=storage,
        service_workers="block",
        accept_downloads=False,
        viewport={"width": 1280, "height": 800},
    )
    await context.add_init_script(_WITHOUT)
    return context


async def _ignore(request: object) -> None:
    pass
