import os

import pytest
from support import journal

import remit
from remit.sandbox import cgroups
from remit.sandbox.backends import PYTHON


@pytest.fixture
def limited(make, tier):
    return lambda **limits: make({"workspace": limits}, tier=tier)


def test_cpu_time(limited):
    done = limited(cpuSeconds=1).exec("for ((i = 0; i < 100000000; i++)); do :; done")
    assert done.status > 128 and not done.timed_out


def test_memory(limited):
    box = limited(memoryMb=64)
    done = box.exec([PYTHON, "-c", "import time; held = b'x' * 150_000_000; time.sleep(60)"])
    assert done.status == 137 and (done.stopped_by == "memory" or cgroups.delegated())
    assert box.exec("echo alive").stdout == "alive\n"


def test_processes(limited):
    box = limited(processes=16)
    done = box.exec("exec sh -c 'for i in $(seq 40); do sleep 60 & done; wait'")
    box.stop()
    opened = journal().records(box.info()["runs"][0])[1].event
    if opened.limits["processes"] == {"value": 16, "strength": "hard"}:
        assert "fork" in done.stderr
    else:
        assert done.stopped_by == "processes"


def test_disk(limited):
    box = limited(diskMb=1)
    assert box.exec("head -c 2000000 /dev/zero > big; wc -c < big; rm big").stdout == "1048576\n"
    done = box.exec("for i in $(seq 200); do head -c 300000 /dev/zero > f$i; sleep .1; done")
    assert done.stopped_by == "disk"
    assert box.exec("sleep .5; rm f*").status == 0


def test_output_keeps_its_beginning_and_its_end(limited):
    done = limited(outputKb=1).exec(["seq", "100000"])
    assert done.stdout.startswith("1\n2\n") and done.stdout.endswith("99999\n100000\n")
    assert "[output cut: 588,895 bytes in all]" in done.stdout and len(done.stdout) < 1100


def test_the_record_says_how_firm_each_limit_was(box, tier):
    box.exec("true")
    box.stop()
    found = {name: each["strength"] for name, each in journal().records(box.info()["runs"][0])[1].event.limits.items()}
    assert (found["cpu"], found["disk"], found["network"]) == ("hard", "soft", "hard")
    if not cgroups.delegated():
        counted = tier == "bubblewrap" and os.getuid() != 0
        assert (found["memory"], found["processes"]) == ("soft", "hard" if counted else "soft")


def test_a_profile_that_demands_too_much_is_refused(make):
    with pytest.raises(remit.RunError, match=r"disk \(soft\).*remit doctor"):
        make({"workspace": {"hard": ["cpu", "disk"]}})
    with pytest.raises(remit.RunError, match=r"network \(unenforced\)"):
        make(tier="none", allow_hosts=["example.com"])


def test_a_delegated_cgroup_is_given_the_limits_and_the_sandbox(make, tier, tmp_path, monkeypatch):
    """A folder stands in for the kernel here: this shows what Remit writes, and not that it is enforced."""
    (parent := tmp_path / "cgroup").mkdir()
    (parent / "cgroup.controllers").write_text("cpu memory pids")
    (parent / "cgroup.subtree_control").write_text("")
    monkeypatch.setenv("REMIT_CGROUP", str(parent))
    make({"workspace": {"memoryMb": 100, "processes": 50, "hard": ["memory"]}}, tier=tier).exec("true")
    written = {path.name: path.read_text() for path in parent.glob("remit-*/*")}
    assert (written["memory.max"], written["pids.max"]) == ("104857600", "50")
    assert int(written["cgroup.procs"]) > 1 and (parent / "cgroup.subtree_control").read_text() == "+memory +pids"
