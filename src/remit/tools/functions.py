"""A typed function as a tool. Its signature is the schema, and its docstring the description."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, ParamSpec, TypeVar, get_origin, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from remit.core.errors import ToolError, UsageError
from remit.core.threads import in_thread
from remit.core.tool import Invocation, Reconciled, Tool, ToolSpec
from remit.tools.context import Context, context_for

P = ParamSpec("P")
R = TypeVar("R")


class PlainSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Signature:
    """Calls a function with JSON arguments, converted to the types that it declares."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._context: str | None = None
        fields: dict[str, Any] = {}
        try:
            hints = get_type_hints(function, include_extras=True)
            for number, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
                if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                    raise UsageError(f"The tool {function.__name__} takes {parameter}. Use named parameters only.")
                if Context in (hints.get(name), get_origin(hints.get(name))):
                    self._context = name
                    continue
                # Aliased, because a parameter may have a name that pydantic keeps for itself.
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[f"p{number}"] = (Annotated[hints.get(name, Any), Field(alias=name)], default)
            self._model: type[BaseModel] = create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = self._model.model_json_schema(schema_generator=PlainSchema)
        except (NameError, PydanticUserError) as error:
            cause = str(error).splitlines()[0]
            raise UsageError(f"The parameters of {function.__name__} must be JSON types or models: {cause}") from None
        del self.schema["title"]
        self._parameters = {str(field.alias): name for name, field in self._model.model_fields.items()}
        self._is_async = inspect.iscoroutinefunction(function)

    async def call(self, arguments: dict[str, Any], invocation: Invocation) -> Any:
        try:
            parsed = self._model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"The arguments were not accepted, so nothing ran: {problems}.") from None
        named = {parameter: getattr(parsed, name) for parameter, name in self._parameters.items()}
        if self._context is not None:
            named[self._context] = await context_for(invocation)
        if self._is_async:
            return await self._function(**named)
        returned = await in_thread(self._function, **named)
        return await returned if inspect.isawaitable(returned) else returned

    async def call_with_some(self, arguments: dict[str, Any], invocation: Invocation) -> Any:
        """For a tool's companion, which need take only the parameters that it uses."""
        wanted = {name: value for name, value in arguments.items() if name in self.schema["properties"]}
        return await self.call(wanted, invocation)


class FunctionTool(Generic[P, R]):
    """What `@remit.tool` returns. Calling it directly calls the function, outside any run."""

    def __init__(self, function: Callable[P, R], name: str | None, **declared: Any) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        signature = _Signature(function)
        spec = ToolSpec(name or function.__name__, inspect.getdoc(function) or "", signature.schema, **declared)
        _check(spec)
        self._tool = Tool(spec, signature.call)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    @property
    def name(self) -> str:
        return self._tool.spec.name

    def reconcile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Register a function that settles doubt after an interrupted call, without a person.

        It takes the tool's parameters. It returns the call's result if the effect happened, None if it certainly
        did not, and raises if it cannot tell.
        """
        signature = _Signature(function)

        async def look(arguments: dict[str, Any], invocation: Invocation) -> Reconciled:
            result = await signature.call_with_some(arguments, invocation)
            return Reconciled(happened=result is not None and result is not False, result=result)

        self._tool = replace(self._tool, reconcile=look)
        return function

    def preview(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Register a function that describes a call's effect for its approver. It runs unapproved, so it only reads."""
        self._tool = replace(self._tool, preview=_Signature(function).call_with_some)
        return function


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(
    *,
    name: str | None = None,
    effect: Literal["read", "write", "destructive"] = "write",
    destinations: Sequence[str] = (),
    vouches: Sequence[str] = (),
    idempotent: bool = False,
    trusted: bool = False,
    confidential: bool = False,
    timeout: float | None = None,
    cost_usd: str | Decimal | None = None,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    name: str | None = None,
    effect: Literal["read", "write", "destructive"] = "write",
    destinations: Sequence[str] = (),
    vouches: Sequence[str] = (),
    idempotent: bool = False,
    trusted: bool = False,
    confidential: bool = False,
    timeout: float | None = None,
    cost_usd: str | Decimal | None = None,
) -> Any:
    """Make a sync or async function a tool. Unless it says otherwise, it is a `write` with untrusted output."""

    def declare(function: Callable[P, R]) -> FunctionTool[P, R]:
        return FunctionTool(
            function,
            name,
            effect=effect,
            destinations=_names(destinations),
            vouches=_names(vouches),
            idempotent=idempotent,
            trusted=trusted,
            confidential=confidential,
            timeout=timeout,
            cost_usd=None if cost_usd is None else f"{cost_usd:f}" if isinstance(cost_usd, Decimal) else str(cost_usd),
        )

    return declare if function is None else declare(function)


def _names(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def as_tool(given: object) -> Tool:
    if isinstance(given, Tool):
        return given
    if isinstance(given, FunctionTool):
        return given._tool
    name = getattr(given, "__name__", repr(given))
    raise UsageError(f"{name} is not a tool. Decorate it with @remit.tool, which declares its effect.")


def _check(spec: ToolSpec) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", spec.name):
        raise UsageError(f"Models refuse the tool name {spec.name!r}. Pass name= with letters, digits, _ and - only.")
    if spec.effect not in ("read", "write", "destructive"):
        raise UsageError(f"The effect of {spec.name} is {spec.effect!r}. Use read, write or destructive.")
    if spec.timeout is not None and spec.timeout <= 0:
        raise UsageError(f"The timeout of {spec.name} must be a positive number of seconds.")
    if spec.cost_usd is not None and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,12})?", spec.cost_usd):
        raise UsageError(f'The cost_usd of {spec.name} is {spec.cost_usd!r}. Give dollars as a decimal, like "0.01".')
    if unknown := set(spec.destinations) - spec.schema["properties"].keys():
        raise UsageError(f"{spec.name} declares the destination {min(unknown)!r}, which is not one of its parameters.")
