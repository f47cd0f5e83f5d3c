import re

import pytest
from support import ROOT, calls, says

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
