"""Starts the program's process, passes it each move, and interrupts or kills it."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import product
from bank import Bank

SCENARIOS_A_HOME = 20  # Erasing rewrites the whole database.
PATIENCE_SECONDS = 120


class World:
    """What lasts from one scenario to the next: the bank, a home, and the program's process until it is killed."""

    def __init__(self, folder):
        self.folder, self.bank, self.seen = Path(folder), Bank(), Counter()
        # The fork server finds what it preloads only through the environment.
        os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path[1:]])
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["product"])
        self._process, self._interrupting = None, 0
        self._numbers = itertools.count()
        (invoice := self.folder / "invoice.txt").write_text("Keep me.")
        self.inputs = [str(invoice)]

    def new_tenant(self):
        if (number := next(self._numbers)) % SCENARIOS_A_HOME == 0:
            self.stop()
            shutil.rmtree(self.folder / "home", ignore_errors=True)
            product.make_home(self.folder / "home", self.bank.url)
        return f"t{number}"

    def ask(self, method, *arguments):
        """Returns "ok" or "refused" with the answer, or "killed"."""
        if self._process is None:
            (self._requests, requests), (self._interruptions, interruptions) = (self._processes.Pipe() for _ in "12")
            parts = (str(self.folder / "home"), self.bank.url, requests, interruptions)
            self._process = self._processes.Process(target=product.main, args=parts)
            self._process.start()
            requests.close()
            interruptions.close()
        self._requests.send((self.bank.move, method, arguments))
        try:
            assert self._requests.poll(PATIENCE_SECONDS), f"{method} never returned"
            outcome, answer = self._requests.recv()
            for _ in range(self._interrupting):
                self._interruptions.recv()
        except (EOFError, ConnectionError):
            self.stop()
            outcome, answer = "killed", None
        except BaseException:
            self.stop()
            raise
        self._interrupting = 0
        assert outcome != "broke", answer
        return outcome, answer

    def interrupt(self, method, tenant):
        self._interrupting += 1
        self._interruptions.send((method, tenant))

    def kill(self):
        os.kill(self._process.pid, signal.SIGKILL)

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
        self._process, self._interrupting = None, 0
