"""What the sandbox costs: a warm command, a cold start and a snapshot. Exits 1 if a target is missed."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import psutil

import remit

RIVAL, RIVAL_VERSION = "@anthropic-ai/sandbox-runtime", "0.0.78"
RIVAL_NEEDS = {"npm": "nodejs", "socat": "socat", "rg": "ripgrep"}
TIERS = ("bubblewrap", "landlock")
ROUNDS, COMMANDS, STARTS, SNAPSHOTS = 10, 30, 9, 7


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def cpu_seconds():
    """Of this process and all that are running under it. Unlike wall time, other load hardly moves it."""
    below = psutil.Process().children(recursive=True)
    return time.process_time() + sum(int(Path(f"/proc/{p.pid}/schedstat").read_text().split()[0]) for p in below) / 1e9


@contextmanager
def measured(samples):
    cpu, began = cpu_seconds(), time.perf_counter()
    yield
    samples.append((time.perf_counter() - began, cpu_seconds() - cpu))


def medians(samples):
    return [median(column) for column in zip(*samples, strict=True)]


def in_words(wall, cpu):
    return f"{wall * 1000:.0f} ms, with {cpu * 1000:.0f} ms of CPU"


def run_true(box):
    assert box.exec(["/bin/true"]).status == 0


def rivals_path():
    """A PATH with the programs that it needs. Those that are missing come from conda-forge."""
    fetched = Path(sys.prefix) / "sandbox-runtime-programs"
    path = os.pathsep.join([os.environ["PATH"], str(fetched / "bin")])
    if missing := [package for name, package in RIVAL_NEEDS.items() if not shutil.which(name, path=path)]:
        if not shutil.which("micromamba"):
            sys.exit(f"The comparison needs {', '.join(missing)}. Install them, or micromamba to have them fetched.")
        subprocess.run(["micromamba", "create", "-qy", "-p", fetched, "-c", "conda-forge", *missing], check=True)
    return path


@contextmanager
def rival(folder):
    """Yields a function that runs one command there, and returns the time that the library took for it."""
    path = rivals_path()
    prefix = Path(sys.prefix) / f"sandbox-runtime-{RIVAL_VERSION}"
    library = prefix / "node_modules" / RIVAL / "dist/index.js"
    if not library.exists():
        install = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", prefix]
        subprocess.run([*install, f"{RIVAL}@{RIVAL_VERSION}"], check=True, env=os.environ | {"PATH": path})
    folder.mkdir()
    command = ["node", Path(__file__).resolve().with_name("sandbox_runtime.mjs"), library]
    options = {"cwd": folder, "env": {"PATH": path, "HOME": str(folder)}, "text": True}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as node:

        def once():
            print(file=node.stdin, flush=True)
            return float(node.stdout.readline())

        once()
        yield once


def warm_commands(create, folder):
    """The runners take turns, so that all meet the same load."""
    boxes, times = {tier: create(tier=tier) for tier in TIERS}, defaultdict(list)
    runners = {"bare": partial(subprocess.run, ["/bin/true"], capture_output=True, check=True)}
    runners |= {tier: partial(run_true, box) for tier, box in boxes.items()}
    with rival(folder / "rival") as theirs:
        for _ in range(ROUNDS):
            times["rival"].append(theirs())
            for name, runner in runners.items():
                times[name] += [timed(runner) for _ in range(COMMANDS)]
    for box in boxes.values():
        box.stop()
    return {name: median(values) for name, values in times.items()}


def cold_start(create, tier):
    """From nothing to the first command's result, with the self-test and the journal's first commit."""
    times = []
    for _ in range(STARTS):
        with measured(times):
            run_true(box := create(tier=tier))
        box.stop()
    return medians(times)


def snapshots(create, folder):
    for number in range(10_000):
        (path := folder / f"files/{number // 100}/{number}.txt").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(os.urandom(5000).hex())
    with create(files=folder / "files") as box:
        first, times = timed(box.snapshot), []
        for turn in range(SNAPSHOTS):
            box.exec(f"for n in $(seq 10); do echo more >> $n/${{n}}0{turn}.txt; done")
            with measured(times):
                box.snapshot()
        assert box.snapshot().files == 10_000
    return first, medians(times)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        create = partial(remit.Sandbox.create, runtime=remit.Runtime(folder / "home"))
        warm, cold = warm_commands(create, folder), {tier: cold_start(create, tier) for tier in TIERS}
        first, later = snapshots(create, folder)
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores; medians")
    print(f"bare subprocess {warm['bare'] * 1000:.2f} ms; {RIVAL} {RIVAL_VERSION} {warm['rival'] * 1000:.1f} ms")
    print(f"first snapshot of 10,000 files (100 MB) {first * 1000:.0f} ms")
    checks = {f"snapshot with 10 changed {in_words(*later)} (under 400)": later[0] < 0.4}
    for tier in TIERS:
        slower, faster = warm[tier] / warm["bare"], warm["rival"] / warm[tier]
        checks[f"{tier}: warm command {warm[tier] * 1000:.2f} ms, {slower:.2f}x bare (at most 3)"] = slower <= 3
        checks[f"{tier}: {faster:.0f}x less than sandbox-runtime (at least 20)"] = faster >= 20
        checks[f"{tier}: cold start {in_words(*cold[tier])} (under 150)"] = cold[tier][0] < 0.15
    for line, met in checks.items():
        print("met   " if met else "MISSED", line)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
