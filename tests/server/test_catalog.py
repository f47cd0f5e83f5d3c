import remit

MINE = {"name": "mine", "tools": {"bash": True}}


def test_each_user_sees_the_served_profile_the_built_ins_and_their_own(serve, ledger):
    sign_in = serve(ledger.agent(profile={"name": "clerk"}))
    ana = sign_in("ana")
    ana.ok("POST", "/v1/agent-profiles", MINE)
    names = [entry["name"] for entry in ana.ok("GET", "/v1/agent-profiles")]
    assert (names[0], names[-1], len(names)) == ("clerk", "mine", 7)
    assert ana.ok("GET", "/v1/agent-profiles/mine") == MINE
    assert ana.ok("GET", "/v1/agent-profiles/mine/authority")["digest"] == remit.Profile(MINE).digest
    assert "pay, add" in ana.ok("GET", "/v1/agent-profiles/clerk/authority")["authority"][0]
    changes = ana.ok("GET", "/v1/agent-profiles/mine/diff?against=clerk")
    assert changes[-1] == {"path": "tools.bash", "before": None, "after": True, "widens": True}
    assert ana.post("/v1/agent-profiles", json={"name": "clerk"}).status_code == 400
    for other in (sign_in("bo", "admin"), sign_in("ana", tenant="two")):
        for path in ("mine", "mine/authority", "coder/diff?against=mine"):
            assert other.get(f"/v1/agent-profiles/{path}").status_code == 404
        assert other.delete("/v1/agent-profiles/mine").status_code == 404


def test_the_commands_reach_a_servers_catalog(serve, ledger, shell, monkeypatch):
    sign_in = serve(ledger.agent())
    monkeypatch.setenv("REMIT_TOKEN", sign_in().token)
    shell("profile", "add", shell.file("p.json", MINE), "--server", sign_in.url)
    assert shell.json("profile", "--server", sign_in.url, "show", "mine")["digest"] == remit.Profile(MINE).digest
    shell("profile", "show", "mine", exit=2)
