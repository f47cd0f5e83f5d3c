"""`resume.py pause` leaves a run waiting after 1,000 steps. `resume.py resume`, in a new process, times the rest."""

import json
import sys
import time

import contender

STEPS = 1000

if __name__ == "__main__":
    asks = f'@ask("the last") forbid(principal, action, resource) when {{ context.args.a == {STEPS} }};'
    contender.PROFILE["extensions"]["remit"]["policy"] += asks
    agent = contender.remit_agent()
    if sys.argv[1] == "pause":
        (approval,) = agent.run(f"{STEPS + 1} steps").approvals
        approval.approve()
        print(json.dumps(approval.run))
    else:
        agent.run("1 steps")  # Imports are timed by `remit run`, and not again here.
        cpu, wall = time.process_time(), time.perf_counter()
        run = agent.resume(sys.argv[2])
        print(json.dumps({"cpu": (time.process_time() - cpu) * 1000, "wall": (time.perf_counter() - wall) * 1000}))
        assert run.output == f"Took {STEPS + 1} steps."
