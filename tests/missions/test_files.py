import remit
from remit.testing import ScriptedModel, call


def test_a_step_passes_its_declared_files_on_and_keeps_the_rest():
    steps = [
        {"id": "collect", "prompt": "Collect.", "files": ["out/*.csv"]},
        {"id": "sum", "prompt": "Sum.", "needs": ["collect"]},
        {"id": "tell", "prompt": "Tell.", "needs": ["sum"]},
    ]
    makes = call("bash", command="mkdir out; echo 1,2 > out/a.csv; echo draft > notes.txt")
    model = ScriptedModel(makes, "Made.", call("bash", command="grep -r . ."), "Three.", "Told.")
    done = remit.Mission({"steps": steps}, model=model).run()
    first, second, _ = (step["runs"][0] for step in done["steps"])
    assert remit.Runtime().get(second).calls[0].result["stdout"] == "./collect/out/a.csv:1,2\n"
    with remit.Sandbox.get(first) as box:
        assert box.exec("cat notes.txt").stdout == "draft\n"
    assert [tool.name for tool in model.requests[-1].tools] == ["ask_user"]


def test_an_artifacts_name_cannot_lead_out_of_its_folder():
    @remit.tool(effect="read")
    async def export(context: remit.Context) -> str:
        """Export."""
        for name in ("../../a.csv", "b.csv"):
            await context.save_artifact(name, b"1")
        return "Exported."

    steps = [{"id": "a", "prompt": "Go.", "files": ["*.csv"]}, {"id": "b", "prompt": "Go.", "needs": ["a"]}]
    model = ScriptedModel(call("export"), "Made.", call("glob", pattern="*"), "Seen.")
    done = remit.Mission({"steps": steps, "profile": {"tools": {"glob": True}}}, tools=[export], model=model).run()
    assert remit.Runtime().get(done["steps"][1]["runs"][0]).calls[0].result == "a/b.csv"
