"""Record: the event for each way that a call can end, with its trust label."""

import json
import re
from typing import Any

from remit.core.errors import ExternalError, OutcomeUnknownError, RemitError, ToolError
from remit.core.events import CallFinished, CallInterrupted, WaitOpened
from remit.core.ids import new_id
from remit.core.results import as_text, describe_error, jsonable, to_text
from remit.core.state import Call
from remit.core.threads import in_thread
from remit.core.tool import OUTSIDE_EFFECTS, Labelled, ToolSpec
from remit.core.trust import Trust
from remit.journal.log import RunLog

MAX_INLINE_CHARS = 32_000
_GAP = "\n[... {} of {} characters left out ...]\n"
EXCERPT_GAP = re.compile(r"\d+".join(map(re.escape, _GAP.split("{}"))))
_MAX_ERROR_CHARS = 4_000
_LONG_NUMBER = re.compile(r"[ \[-][0-9]{16}")  # One that JSON may not carry exactly, and that `jsonable` makes text.


async def completed(
    log: RunLog, call: Call, spec: ToolSpec, returned: Any, *, reconciled: bool = False
) -> CallFinished:
    trust: Trust = "user" if spec.waits_for == "question" else "trusted" if spec.trusted else "untrusted"
    if spec.waits_for in ("sign_off", "plan"):
        trust = "control"
    labelled = returned if isinstance(returned, Labelled) else Labelled(returned, trust)
    if len(text := to_text(labelled.value)) > MAX_INLINE_CHARS:
        result, blob = await in_thread(_stored, log, labelled.value, text)
    else:
        result, blob = jsonable(labelled.value), None
    return CallFinished(
        call=call.id,
        status="completed",
        result=result,
        blob=blob,
        trust=labelled.trust,
        confidential=spec.confidential or labelled.confidential,
        reconciled=reconciled,
    )


def raised(log: RunLog, call: Call, spec: ToolSpec, error: BaseException) -> CallFinished | CallInterrupted:
    """A write has failed only if its tool says that nothing happened, and no attempt before it is unaccounted for."""
    message = jsonable(str(error)) if isinstance(error, RemitError) else describe_error(error)
    message = _excerpt(log.masker.mask(message), _MAX_ERROR_CHARS)
    if spec.effect in OUTSIDE_EFFECTS and (call.unsettled or not isinstance(error, ToolError)):
        cause = message if isinstance(error, OutcomeUnknownError) else f"it raised {message}"
        if isinstance(error, ToolError):
            cause = f"its first attempt gave no result, and its second was refused: {message}"
        return CallInterrupted(call=call.id, status="in_doubt", cause=cause, returned=True)
    if isinstance(error, OutcomeUnknownError):
        message = f"The call was interrupted: {message}.{_partly(spec.effect)}"
    return CallFinished(
        call=call.id,
        status="failed",
        result=message,
        trust="trusted" if spec.trusted else "untrusted",
        confidential=spec.confidential,
        boundary="external" if isinstance(error, ExternalError) else "tool",
    )


def not_run(call: Call, message: str) -> CallFinished | CallInterrupted:
    if call.unsettled:
        return CallInterrupted(call=call.id, status="in_doubt", cause=message, returned=True)
    return CallFinished(call=call.id, status="failed", result=message, trust="control")


def interrupted(call: Call, cause: str, *, may_repeat: bool) -> CallFinished | CallInterrupted:
    """The effect table. It goes by what the tool declared when the call started."""
    assert call.started is not None
    effect = call.started.effect
    if may_repeat and effect == "read":
        return CallInterrupted(call=call.id, status="pending", cause=cause)
    if effect in OUTSIDE_EFFECTS:
        return CallInterrupted(call=call.id, status="in_doubt", cause=cause)
    return not_run(call, f"The call was interrupted: {cause}.{_partly(effect)}")


def _partly(effect: str) -> str:
    return " It may have changed some files." if effect == "workspace" else ""


def doubt(call: Call) -> WaitOpened:
    reason = f"{call.tool} was interrupted ({call.result}), so it may or may not have taken effect."
    return WaitOpened(wait=new_id("dbt"), kind="doubt", call=call.id, rule="in_doubt", reason=reason)


def whole_result(log: RunLog, call: Call) -> Any:
    if call.blob is None:
        return call.result
    return json.loads(log.journal.blobs.get(log.state.started.tenant, call.blob))


def _stored(log: RunLog, value: Any, text: str) -> tuple[str, str]:
    """A large result's excerpt, and the blob that holds all of it. It is copied only if it has to be changed."""
    is_json = isinstance(value, dict | list)
    if not is_json or _LONG_NUMBER.search(text) or log.masker.finds(text):
        result = log.masker.mask(jsonable(value))
        text, is_json = as_text(result), not isinstance(result, str)
    whole = text if is_json else json.dumps(text, ensure_ascii=False)
    return _excerpt(text, MAX_INLINE_CHARS), log.put_blob(whole.encode())


def _excerpt(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 3 // 4], text[-limit // 4 :]
    return head + _GAP.format(len(text) - len(head) - len(tail), len(text)) + tail
