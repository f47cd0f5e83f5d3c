import subprocess
import sys

# What Windows lacks, taken away. This shows that nothing reaches for it, and not that Remit works there.
PROGRAM = """
import asyncio, os, shutil, sys, tempfile
import platformdirs, psutil

sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
for name in ("O_DIRECTORY", "O_NOFOLLOW", "O_NONBLOCK", "getuid", "geteuid", "getgid", "fork", "killpg"):
    delattr(os, name)
psutil.LINUX = False

import remit
from remit.testing import ScriptedModel, call

@remit.tool
def pay(cents: int) -> str:
    return "paid"

agent = remit.Agent(tools=[pay], model=ScriptedModel(call("pay", cents=5), "Paid."))
run = agent.run("Pay.", user="ana")
run.approvals[0].approve(by="bo")
assert agent.resume(run.id).output == "Paid." and remit.verify(run.id)
"""


def test_function_tools_need_nothing_that_only_unix_has():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
