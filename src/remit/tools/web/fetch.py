"""`webfetch`. Each request, and so each redirect, goes through the allow-list proxy."""

import asyncio
import mimetypes
import re
from typing import Any

import aiohttp
from w3lib.encoding import html_to_unicode
from yarl import URL

from remit.core.errors import ExternalError, ToolError
from remit.core.events import HostRequested
from remit.core.threads import in_thread
from remit.gate.reach import Reach
from remit.gate.tool import ToolContext
from remit.parsers.html import html_as_text
from remit.profiles.permissions import ranked_permissions
from remit.profiles.profile import Profile, fields_of, remit_fields
from remit.sandbox.proxy import Proxy
from remit.tools.web.pages import part_of

MAX_PAGE_BYTES = 10 * 2**20
MAX_REDIRECTS = 5
_SECONDS = 60


async def fetch(context: ToolContext, url: str, offset: int = 0) -> dict[str, Any]:
    reach: Reach = context.resources.reach
    refusals: list[str] = []

    async def record(request: HostRequested) -> None:
        refusals.extend(filter(None, [request.refusal]))
        await reach.record(request)

    proxy = Proxy(reach.network, record)
    try:
        async with (
            asyncio.timeout(_SECONDS),
            aiohttp.ClientSession(proxy=await proxy.listen(), headers={"User-Agent": "remit"}) as session,
        ):
            for _ in range(MAX_REDIRECTS + 1):
                async with session.get(_checked(url), allow_redirects=False) as response:
                    if refusals:
                        break
                    if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                        return await _page(response, offset, context)
                    url = str(response.url.join(URL(response.headers["Location"])))
                if _has_rules_for_urls(reach.profile):
                    return {"redirect": url, "content": "The page has moved. Fetch that URL if you need it."}
            else:
                raise ExternalError(f"The page redirects more than {MAX_REDIRECTS} times.")
    except TimeoutError:
        raise ExternalError(f"{url} did not arrive within {_SECONDS} s.") from None
    except (aiohttp.ClientError, ValueError) as error:
        if not refusals:
            cause = "it does not answer" if isinstance(error, aiohttp.ClientHttpProxyError) else error
            raise ExternalError(f"{url} cannot be fetched: {cause}") from None
    finally:
        await proxy.close()
    raise ToolError(f"{url} was not fetched: {refusals[0]}.")


def _checked(url: str) -> URL:
    parsed = URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.user is not None:
        raise ToolError(f"{url} was not fetched: only http and https URLs are, with no user name in them.")
    return parsed


def _has_rules_for_urls(profile: Profile) -> bool:
    """Then a redirect's target has to pass the gate like any other URL."""
    layers = [fields_of(profile), *remit_fields(profile).limits.values()]
    nested = any(
        isinstance(each.permissions[key], dict) for each in layers for key in ranked_permissions(each, "webfetch")
    )
    return nested or re.search(r"\burl\b", remit_fields(profile).policy or "") is not None


async def _page(response: aiohttp.ClientResponse, offset: int, context: ToolContext) -> dict[str, Any]:
    body, kind, url = bytearray(), response.content_type, str(response.url)
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > MAX_PAGE_BYTES:
            raise ToolError(f"{url} is larger than {MAX_PAGE_BYTES >> 20} MiB, the most that is fetched.")
    readable = kind.startswith("text/") or kind.endswith(("json", "xml", "yaml", "javascript"))
    text = None
    if readable or response.status >= 400:
        _, text = html_to_unicode(response.headers.get("Content-Type"), bytes(body))
    if text is not None and "html" in kind:
        text = await in_thread(html_as_text, text, url)
    if response.status >= 400:
        raise ExternalError(f"{url} answered {response.status}: {(text or '')[:500]}")
    if text is None:
        name = context.call + (mimetypes.guess_extension(kind) or ".bin")
        await context.attach(name, bytes(body))
        text = f"[{len(body):,} bytes of {kind}, kept as the artifact {name}]"
    return {"url": url} | part_of(context.resources.reach.masker.mask(text), offset)
