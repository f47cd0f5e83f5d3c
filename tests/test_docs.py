import re

import pytest
import references
from support import ROOT, calls, says

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCES = sorted(references.FOLDER.glob("*.md"))


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readme_example_pays_only_after_approval(server, capsys):
    (example,) = examples(PAGES[0])
    server.replies = [calls("pay", to="acme", cents=1250), says("Done.")]
    exec(example, {"__name__": "__main__"})
    assert "Paid 1250 cents" in server.requests[1]["messages"][-1]["content"]
    assert capsys.readouterr().out == "Done.\n"


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples(page)], ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in examples(page):
        assert "assert " in example, "an example in the manual shows its result with an assertion"
        exec(example, {"__name__": "__main__"})


def test_the_missions_plan_runs_as_printed(shell, server, home, monkeypatch):
    plan = re.findall(r"```json\n(.*?)```", (ROOT / "docs/missions.md").read_text(), re.DOTALL)[0]
    shell("init")
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text('[models."openai/m"]\nprice = {input = 1, output = 1}')
    monkeypatch.setenv("REMIT_MODEL", "openai/m")
    server.replies = [says("Found."), says("Found.")]
    mission = shell.json("mission", "run", shell.file("month-end.json", plan), exit=3)
    assert [step["status"] for step in mission["steps"]] == ["completed", "completed", "waiting"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *REFERENCES], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize("contents", ["docs/index.md", "mkdocs.yml"])
def test_the_contents_list_every_page(contents):
    pages = {str(page.relative_to(ROOT / "docs")) for page in [*PAGES[1:], *REFERENCES]} - {"index.md"}
    assert pages - set(re.findall(r"[\w/-]+\.md", (ROOT / contents).read_text())) == set()


def test_the_manual_links_to_nothing_that_its_site_lacks():
    assert [page.name for page in PAGES[1:] if "](../" in page.read_text()] == []


def test_no_page_has_a_diagram_that_the_site_would_draw_with_another_hosts_script():
    assert [page.name for page in PAGES[1:] if "```mermaid" in page.read_text()] == []


def test_no_reference_has_an_escape_that_the_site_would_show():
    assert [page.name for page in REFERENCES if re.search(r"`[^`\n]*\\\|[^`\n]*`", page.read_text())] == []


def test_the_references_are_current():
    for path, text in references.pages().items():
        assert path.read_text() == text, "Run: make docs"
