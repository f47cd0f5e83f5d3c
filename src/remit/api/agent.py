"""`remit.Agent`."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from pydantic import TypeAdapter

from remit.api.options import Instructions, Prompt, RunOptions, checked_history, checked_sampling
from remit.api.run import Run, Update
from remit.api.runnable import Runnable, ToolRef, split_tools, stream
from remit.api.runtime import Runtime, home_of
from remit.api.sandbox import Sandbox, box_of
from remit.api.user import order_for
from remit.core.errors import RunError, ToolError, UsageError
from remit.core.ids import new_id
from remit.core.messages import Model
from remit.core.state import RunState
from remit.core.threads import run_blocking
from remit.core.tool import Labelled, ToolSpec
from remit.engines.agent import AgentProgram
from remit.gate.tool import Tool, ToolContext
from remit.home.catalog import find_profile
from remit.home.home import StrPath
from remit.profiles.profile import amended, fields_of
from remit.profiles.references import ProfileRef
from remit.profiles.resources import pinned
from remit.profiles.support import NATIVE
from remit.runtime.attachments import split_prompt
from remit.runtime.children import CALLER, answer_of
from remit.runtime.instructions import instructed
from remit.runtime.metadata import checked_metadata
from remit.runtime.program import Placement, Setup
from remit.runtime.runs import Observer
from remit.runtime.setups import inside
from remit.tools.functions import check_spec
from remit.tools.json_values import PlainSchema
from remit.tools.schemas import NAME, parameters
from remit.workspaces.specs import absolute_mounts


class Agent(Runnable):
    """A profile, some tools and a model. It holds no state, so one agent can serve any number of runs.

    `tools` takes functions, with `@remit.tool` or without, and the names of built-in tools. `deps` is the value of
    `Context.deps`, or a function, a generator or a context manager that makes it for each start or resume.
    """

    def __init__(
        self,
        profile: ProfileRef = None,
        *,
        tools: Iterable[ToolRef] = (),
        model: str | Model | None = None,
        instructions: Instructions = None,
        policy: str | None = None,
        mode: str | None = None,
        harness: str | None = None,
        output_type: Any = None,
        deps: Any = None,
        sampling: Mapping[str, Any] | None = None,
        sandbox: str | Sandbox = "auto",
        mounts: Sequence[StrPath] = (),
        runtime: Runtime | None = None,
    ) -> None:
        self._output: TypeAdapter[Any] | None = None if output_type in (None, str) else TypeAdapter(output_type)
        schema = self._output.json_schema(schema_generator=PlainSchema) if self._output else None
        authored = find_profile(profile, lambda: home_of(runtime))
        own, builtins = split_tools(tools)
        self._sampling = checked_sampling(sampling)
        self._instructor = instructions if callable(instructions) else None
        fixed = None if callable(instructions) else instructions
        setup = Setup(
            program=AgentProgram(self._output.validate_json if self._output else None),
            profile=authored,
            amended=pinned(
                amended(authored, instructions=fixed, policy=policy, output=schema, mode=mode, harness=harness)
            ),
            tools=own,
            builtins=builtins,
            model=model,
            placement=Placement(sandbox if isinstance(sandbox, str) else "auto", None, absolute_mounts(mounts)),
            deps=deps,
        )
        setup = replace(setup, implies_workspace=fields_of(setup.amended).harness not in (None, NATIVE))
        super().__init__(setup if isinstance(sandbox, str) else inside(setup, box_of(sandbox)), runtime)

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        """Returns when the run has ended or is waiting. The prompt is text, or a list of text, pictures and PDFs.

        It takes `user`, `tenant`, `thread`, `inputs`, `instructions`, `deps`, `model`, `sampling`, `history`,
        `metadata` and `key`. Pass an earlier run's `thread` to go on from it.
        """
        return run_blocking(self.arun(prompt, **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        return await self._run(prompt, options, Observer())

    def astream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> AsyncIterator[Update]:
        """As `arun`, yielding text as it is written, tools' progress, and events as they are committed."""
        return stream(partial(self._run, prompt, options))

    def as_tool(self, *, name: str | None = None, description: str | None = None, handoff: bool = False) -> Tool:
        """A tool that takes a `prompt`, and runs this agent as a child of the run that calls it.

        With `handoff`, this agent sees the conversation so far, and its answer is the calling run's answer.
        """
        fields = fields_of(self._setup.profile)
        if not (name := name or fields.name):
            raise UsageError("This agent's profile has no name. Pass name= to as_tool.")

        async def invoke(arguments: dict[str, Any], context: ToolContext) -> Labelled:
            caller = CALLER.get()
            deps = caller.children.config.setup.deps if caller and self._setup.deps is None else None
            try:
                child = await self._begin(arguments["prompt"], {"deps": deps}, Observer(), handoff)
                return answer_of(context.journal, child, name)
            except RunError as error:
                raise ToolError(f"The subagent {name} could not run: {error}") from None

        prompt = NAME | {"description": "What it should do." + " It sees nothing else." * (not handoff)}
        # It has no effect of its own: the child's calls pass the gate, and running it again resumes the child.
        spec = ToolSpec(name, description or fields.description or "", parameters({"prompt": prompt}), "read")
        check_spec(spec)
        return Tool(replace(spec, hands_off=handoff), invoke)

    async def _run(self, prompt: Prompt, options: RunOptions, observer: Observer) -> Run:
        return self._result(await self._begin(prompt, options, observer))

    async def _begin(self, prompt: Prompt, options: RunOptions, observer: Observer, handoff: bool = False) -> RunState:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"run() has no option {min(unknown)}=. It takes: {', '.join(RunOptions.__annotations__)}.")
        text, files, words = split_prompt(prompt)
        order = replace(
            order_for(
                text, options.get("user"), options.get("tenant"), options.get("thread"), options.get("inputs", ())
            ),
            id=new_id("run"),
            words=words,
            attachments=files,
            history=checked_history(options.get("history")),
            handoff=handoff,
            sampling=self._sampling | checked_sampling(options.get("sampling")),
            metadata=checked_metadata(options.get("metadata")),
        )
        setup = self._with(options.get("model"), options.get("deps"))
        if wanted := [each for each in (self._instructor, options.get("instructions")) if each is not None]:
            setup = await instructed(setup, order, wanted)
        return await self._start(setup, order, observer, options.get("key"))

    def _typed(self, output: Any) -> Any:
        return self._output.validate_json(json.dumps(output)) if self._output else output
