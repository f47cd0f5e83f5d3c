"""Finds elements by their role and name, which a person can read and which outlast a reload."""

import re
from contextlib import suppress
from typing import Any

from playwright.async_api import Error, Locator, Page

from remit.core.errors import ToolError

_MAX_FRAMES = 10
_IS_SUBMIT = """element => {
  const control = element.closest("button, input");
  return Boolean(control?.form) && ["submit", "image"].includes(control.type);
}"""
_FORM = """element => {
  const control = element.closest("button, input, select, textarea") ?? element;
  const form = control.form ?? element.closest("form");
  const own = (name) => control.getAttribute("form" + name) ?? Element.prototype.getAttribute.call(form, name);
  const fields = [...document.querySelectorAll("input, select, textarea")].filter((field) =>
    (!form || field.form === form) && !field.disabled && !["submit", "button", "image", "reset"].includes(field.type)
    && (field.checked || !["checkbox", "radio"].includes(field.type)));
  const value = (field) => [...(field.selectedOptions ?? [field])].map((each) => each.value).join(", ");
  return {
    target: form ? `${(own("method") ?? "get").toUpperCase()} ${new URL(own("action") ?? "", document.baseURI)}` : null,
    fields: fields.map((field) => [field.name || field.labels?.[0]?.innerText || field.id, field.type, value(field)]),
  };
}"""
# Hidden fields that a server makes afresh for each visit.
_ONE_TIME = re.compile("csrf|xsrf|token|nonce|viewstate|validation|timestamp|signature", re.IGNORECASE)


async def snapshot(page: Page) -> str:
    parts = [await page.locator(":root").aria_snapshot()]
    for frame in page.frames[1:_MAX_FRAMES]:
        with suppress(Error):
            if frame.url and (inside := await frame.locator(":root").aria_snapshot(timeout=2000)):
                parts.append(f"# In the frame {frame.url}\n{inside}")
    return "\n".join(parts)


async def find(page: Page, arguments: dict[str, Any]) -> Locator:
    role, name, nth = arguments["role"], arguments["name"], arguments.get("nth")
    if not re.fullmatch("[a-z]+", role):
        raise ToolError(f"{role!r} is not a role. Use the first word of the element's line in the snapshot.")
    found: list[Locator] = []
    for frame in page.frames[:_MAX_FRAMES]:
        alike = (
            frame.get_by_text(name, exact=True) if role == "text" else frame.get_by_role(role, name=name, exact=True)
        )
        found += await alike.all()
    if len(found) < (nth or 1):
        raise ToolError(f"The page has {len(found) or 'no'} {role} named {name!r}. Use browser_read to see it.")
    if len(found) > 1 and nth is None:
        raise ToolError(f"The page has {len(found)} of {role} {name!r}. Say which, with nth.")
    return found[(nth or 1) - 1]


async def is_submit_button(element: Locator) -> bool:
    return bool(await element.evaluate(_IS_SUBMIT))


async def form_of(element: Locator) -> tuple[str, list[Any]]:
    """What this element's form holds, for a person to read, and the part of it that should not change."""
    form = await element.evaluate(_FORM)
    lines = [form["target"] or "The page's script decides what is sent. Its fields hold:"]
    for name, kind, value in form["fields"]:
        lines.append(f"{name}{' (hidden)' * (kind == 'hidden')}: {'•••' if kind == 'password' else repr(value)}")
    steady = [field for field in form["fields"] if not (field[1] == "hidden" and _ONE_TIME.search(field[0]))]
    return "\n".join(lines), [form["target"], steady]
