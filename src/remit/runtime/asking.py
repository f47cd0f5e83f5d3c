"""One recorded question to the model, for the agent loop and for workflows alike."""

import re
import time
from collections.abc import Callable
from typing import Any

from remit.core.canonical import clean_text, parse_strict
from remit.core.errors import RunError
from remit.core.events import ModelGaveUp, ModelReplied, ModelRequested
from remit.core.messages import Progress, Reply, Request
from remit.core.results import describe_error, jsonable
from remit.gate.gate import stop_if_cancelled
from remit.gate.validate import Validator
from remit.journal.log import RunLog
from remit.runtime.budget import check_budget
from remit.runtime.setup import Plan

_CODE_FENCE = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


async def ask_model(
    log: RunLog,
    plan: Plan,
    request: Request,
    on_text: Callable[[str], None],
    step: str | None = None,
    question: str | None = None,
) -> Reply:
    """The reply is staged but not committed, so that it can share a commit with the intents that follow."""
    model = plan.model
    while step not in log.state.open_requests:
        stop_if_cancelled(log)
        check_budget(log.state, plan.authority.settings.budget)
        log.stage(ModelRequested(route=model.route, step=step))
        await log.commit()
    began = time.monotonic()
    try:
        reply = await model.complete(request, Progress(on_text, log.stage))
    except Exception as error:
        failure = error if isinstance(error, RunError) else RunError("model", "error", describe_error(error))
        log.stage(ModelGaveUp(code=failure.code, message=clean_text(str(failure)), step=step))
        raise failure from None
    log.stage(
        ModelReplied(
            text=clean_text(reply.text),
            finish=reply.finish,
            route=reply.route or model.route,
            model=clean_text(reply.model),
            usage=reply.usage,
            latency_ms=round((time.monotonic() - began) * 1000),
            opaque=jsonable(reply.opaque),
            step=step,
            question=question,
        )
    )
    return reply


def parse_answer(text: str, validator: Validator) -> Any:
    """Raises ValueError, in words for the model, unless the answer is JSON that fits."""
    fenced = _CODE_FENCE.fullmatch(text.strip())
    try:
        value = parse_strict(fenced[1] if fenced else text)
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if problems := validator.problems(value):
        raise ValueError(problems)
    return value
