import pytest
from playwright.sync_api import expect

import remit

pytestmark = pytest.mark.browser


def test_a_source_is_made_filled_searched_and_pruned(console, ledger, tmp_path):
    (folder := tmp_path / "handbook" / "hr").mkdir(parents=True)
    (folder / "leave.md").write_text("# Leave\n\nEach parent gets 18 weeks of <b>parental</b> leave.\n")
    (folder.parent / "travel.md").write_text("# Travel\n\nTake the train.\n")
    (folder.parent / "blob.bin").write_bytes(b"\0\1\2")
    page = (tab := console(ledger.agent()).sign_in()).page
    page.goto("/console/knowledge")
    tab.button("New source").click()
    page.get_by_label("Name").fill("handbook")
    tab.button("Create").click()
    page.get_by_label("Add a folder").set_input_files(folder.parent)
    tab.sees("2 files added.")
    tab.sees("blob.bin was not added")
    tab.errors.clear()  # The browser logs that refusal.
    page.get_by_label("Search the passages").fill("parental leave")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article").first).to_contain_text("18 weeks of <b>parental</b> leave")
    tab.button("Settings").click()
    page.get_by_label("Roles that may read it").fill("hr, legal")
    tab.button("Save").click()
    tab.sees("read by hr, legal")
    tab.looks_right("knowledge-source")
    tab.button("Remove: hr/leave.md").click()
    tab.button("Remove").click()
    tab.sees("1 file, read by")
    assert [hit.file for hit in remit.Knowledge("handbook", tenant="one").search("leave train")] == ["travel.md"]
    page.goto("/console/knowledge")
    tab.sees("hr, legal")
    tab.looks_right("knowledge")


def test_the_newest_generation_stays_chosen_when_the_source_changes(console, ledger, tmp_path):
    for name in ("leave.md", "travel.md"):
        (tmp_path / name).write_text(f"About {name}")
        remit.Knowledge("handbook", tenant="one").add(tmp_path / name)
    tab = console(ledger.agent())
    older = tab.client(role="admin").ok("GET", "/v1/knowledge/handbook")["generations"][1]["id"]
    generation = tab.visit(f"/console/knowledge?source=handbook&generation={older}").page.get_by_label("Generation")
    expect(generation).to_have_value(older)
    generation.select_option("The newest generation")
    tab.page.get_by_label("Add files").set_input_files({"name": "pay.md", "mimeType": "text/plain", "buffer": b"Pay"})
    tab.sees("3 files, read by")
    expect(generation).to_have_value("")
