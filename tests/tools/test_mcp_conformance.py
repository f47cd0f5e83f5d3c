"""The official suite, against Remit as a client and as a server. What fails is in `mcp_expected_failures.toml`."""

import asyncio
import json
import os
import platform
import re
import socket
import subprocess
import threading
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qs

import httpx2
import pytest
from outside import node_packages
from pydantic import Field
from serving import running
from support import statuses

import remit
from remit.api.runtime import home_of
from remit.server import Identity, application
from remit.testing import ScriptedModel, call
from remit.tools.mcp.sign_in import sign_in

pytestmark = pytest.mark.conformance
REVISIONS = ["2025-11-25", "2026-07-28"]
EXPECTED = tomllib.loads(Path(__file__).with_name("mcp_expected_failures.toml").read_text())
# It times a reconnection to within milliseconds, which a busy machine can miss.
TIMED = "client-sse-retry-timing"


@pytest.fixture(scope="module")
def packages():
    """The suite needs Node 22, which is newer than Debian's."""
    node = f"node-linux-{platform.machine().replace('x86_64', 'x64').replace('aarch64', 'arm64')}"
    own = ["@modelcontextprotocol/conformance@0.2.0-alpha.12", "@modelcontextprotocol/server-filesystem@2026.8.31"]
    folder = node_packages("mcp", f"{node}@22.24.0", *own) / "node_modules"
    return folder / node / "bin/node", folder


def judge(packages, folder, side, revision, *arguments):
    node, modules = packages
    command = [node, modules / "@modelcontextprotocol/conformance/dist/index.js", side, *arguments]
    command += ["--requirements", revision, "--output-dir", folder, "--timeout", "300000"]
    environment = {"HOME": folder.parent, "PATH": "/usr/bin:/bin"}
    done = subprocess.run(command, env=environment, cwd=folder.parent, capture_output=True, text=True, timeout=900)
    passed, failed = set(), {}
    for path in folder.rglob("checks.json"):
        scenario = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", str(path.parent.relative_to(folder)))
        scenario = scenario.removeprefix("server-") if side == "server" else scenario
        for check in json.loads(path.read_text()):
            if check["status"] in ("FAILURE", "WARNING") and check["id"] != TIMED:
                failed[f"{scenario}:{check['id']}"] = check.get("errorMessage") or check["description"]
            elif check["status"] == "SUCCESS":
                passed.add(f"{scenario}:{check['id']}")
    excused = [each for group in EXPECTED[side] for each in [*group.get("always", []), *group.get(revision, [])]]
    print(f"{side} {revision}: {len(passed - failed.keys())} checks pass, and {len(failed)} fail as expected")
    assert passed, done.stdout + done.stderr
    assert {name: why for name, why in failed.items() if not any(fnmatchcase(name, it) for it in excused)} == {}
    assert [it for it in excused if not any(fnmatchcase(name, it) for name in failed)] == [], "these now pass"


def use_every_tool(url, context, tenant):
    """What a user does: run an agent on the server, and sign in when Remit says to."""

    def every_call(request):
        specs = {spec.name.removeprefix("mcp__it__"): spec for spec in request.tools if spec.name != "ask_user"}
        if "toolCalls" in context:
            return [call(f"mcp__it__{each['name']}", **each["arguments"]) for each in context["toolCalls"]]
        samples = {
            "number": 2,
            "integer": 2,
            "string": "a",
            "object": next(iter(specs.values())).schema if specs else {},
        }
        wanted = {spec.name: spec.schema.get("properties", {}) for spec in specs.values()}
        return [
            call(name, **{key: samples.get(each.get("type")) for key, each in fields.items()})
            for name, fields in wanted.items()
        ] or "There are no tools."

    async def browse(address):
        async def follow():
            async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
                await browser.get(address)

        browsing.append(asyncio.create_task(follow()))

    profile = {"mcp": {"it": {"url": url}}, "extensions": {"remit": {"tools": {"*": {"effect": "read"}}}}}
    browsing = []
    for _ in range(3):
        try:
            told = repr(remit.Agent(profile, model=ScriptedModel(every_call, "Done.")).run("Go.", tenant=tenant).calls)
        except remit.RunError as error:
            told = str(error)
        if "remit tools login" not in told:
            break
        asyncio.run(sign_in(home_of(None).secrets, tenant, url, re.findall(r"--scope (\S+)", told), browse))
    return told


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_client(packages, site, tmp_path, monkeypatch, revision):
    """The suite starts a command for each scenario, all at once. Each hands its work to this process."""
    look_up, one_at_a_time = socket.getaddrinfo, threading.Lock()

    def only_loopback(host, *rest, **more):
        assert os.fsdecode(host) in ("localhost", "127.0.0.1", "::1"), f"the client tried to reach {host}"
        return look_up(host, *rest, **more)

    def play(request):
        given = {name: value for name, (value,) in parse_qs(request.body).items()}
        with one_at_a_time:
            try:
                return use_every_tool(given["url"], json.loads(given.get("context", "{}")), given["scenario"])
            except remit.RemitError as error:
                return str(error)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    site.pages["POST /"] = play
    fields = {"url": "$1", "scenario": "$MCP_CONFORMANCE_SCENARIO", "context": "$MCP_CONFORMANCE_CONTEXT"}
    data = " ".join(f'--data-urlencode "{name}={value}"' for name, value in fields.items())
    (script := tmp_path / "client.sh").write_text(f"exec curl --silent --show-error {data} {site.url}")
    judge(packages, tmp_path / "results", "client", revision, "--command", f"sh {script}")


def suite_tools():
    def simple(name, result=None, **files):
        async def run(context: remit.Context) -> str:
            """One of the tools that the suite calls."""
            for ending, data in files.items():
                await context.save_artifact(f"sample.{ending}", data)
            if result is None:
                raise remit.ToolError("This tool intentionally returns an error for testing")
            return result

        run.__name__ = name
        return remit.tool(effect="read", trusted=True)(run)

    @remit.tool(effect="read", trusted=True)
    def in_region(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        """Its argument travels in a header too."""
        return region

    return [
        simple("test_simple_text", "This is a simple text response for testing."),
        simple("test_image_content", "A picture.", png=b"\x89PNG\r\n\x1a\n"),
        simple("test_audio_content", "A sound.", wav=b"RIFF\0\0\0\0WAVE"),
        simple("test_embedded_resource", "A file.", txt=b"Words."),
        simple("test_multiple_content_types", "Several.", png=b"\x89PNG\r\n\x1a\n", json=b"{}"),
        simple("test_error_handling"),
        in_region,
    ]


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_server(packages, tmp_path, revision):
    agent = remit.Agent(tools=suite_tools(), model=ScriptedModel())
    with running(application(agent, authorize=lambda request: Identity("one", "ana"))) as url:
        judge(packages, tmp_path / "results", "server", revision, "--url", f"{url}/mcp")


def test_the_reference_filesystem_server_is_driven_from_a_profile(packages, tmp_path):
    node, modules = packages
    (tmp_path / "memo.txt").write_text("Pay on Friday.")
    arguments = [str(modules / "@modelcontextprotocol/server-filesystem/dist/index.js"), "."]
    profile = {
        "mcp": {"files": {"command": str(node), "args": [{"kind": "public", "value": each} for each in arguments]}},
        "tools": {"read": True},
        "permissions": {"mcp__files__move_file": "deny"},
        "extensions": {"remit": {"tools": {"mcp__files__*": {"effect": "read"}}}},
    }
    model = ScriptedModel(
        call("mcp__files__read_text_file", path="memo.txt"),
        call("mcp__files__read_text_file", path=str(tmp_path / "memo.txt")),
        call("mcp__files__move_file", source="memo.txt", destination="gone.txt"),
        call("mcp__files__write_file", path="reply.txt", content="Will do."),
        call("read", path="reply.txt"),
        "Done.",
    )
    agent = remit.Agent(profile, model=model, mounts=[modules])
    run = agent.run("Reply to the memo.", inputs=[tmp_path / "memo.txt"])
    assert (statuses(run), run.calls[0].result) == (["completed", "failed", "denied", "pending"], "Pay on Friday.")
    assert "destructive" in run.approvals[0].rule
    run.approvals[0].approve()
    run = agent.resume(run.id)
    assert (run.status, "Will do." in str(run.calls[-1].result)) == ("completed", True)
