"""A whole fleet on loopback. As a script (`make cluster`) it stays up, and gives each process its arguments."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from parts import Part, Postgres, Seaweed, Temporal, free_ports

# Under a host name of its own, no process can see that another has died, as on separate machines.
_AS_MACHINE = (
    "import socket, sys; name = sys.argv.pop(1); socket.gethostname = lambda: name; import remit.cli as c; c.main()"
)


class Member(Part):
    """A server or a worker, with a home that no other shares."""

    def __init__(self, name, env, arguments, settings):
        super().__init__()
        (home := self.folder / "home").mkdir()
        (home / "config.toml").write_text(settings)
        self.name, self.options = name, {"env": env | {"REMIT_HOME": str(home)}}
        self.command = [sys.executable, "-c", _AS_MACHINE, name, "worker", *arguments]
        if name.startswith("server"):
            (self.port,) = free_ports(1)
            self.url, self.command[4:5] = f"http://127.0.0.1:{self.port}", ["serve", "--port", self.port]

    def answers(self):
        if self.name.startswith("server"):
            socket.create_connection(("127.0.0.1", self.port)).close()
        return True


class Fleet:
    def __init__(self, postgres, temporal, seaweed, keys):
        self.postgres, self.temporal = postgres, temporal
        self.settings = seaweed.env | {
            "REMIT_DATABASE_URL": postgres.new_database(),
            "REMIT_BLOBS_URL": seaweed.new_prefix(),
            "REMIT_TEMPORAL_ADDRESS": temporal.address,
            "REMIT_KEYS": str(keys),
        }
        self.settings["REMIT_TEMPORAL_QUEUE"] = self.settings["REMIT_DATABASE_URL"].rpartition("/")[2]
        self.env = os.environ | self.settings | {"REMIT_HOME": str(keys.with_name("operator"))}
        self.remit("key")

    def remit(self, *arguments):
        command = [Path(sys.executable).with_name("remit"), *arguments]
        return subprocess.run(command, env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout

    @contextmanager
    def running(self, arguments, servers=2, workers=3, settings=""):
        self.servers = [Member(f"server-{n}", self.env, arguments, settings) for n in range(servers)]
        self.workers = [Member(f"worker-{n}", self.env, arguments, settings) for n in range(workers)]
        with ExitStack() as stack:
            for member in (*self.servers, *self.workers):
                stack.push(member.start(wait=False))
            for server in self.servers:
                server.wait_until_up()
            yield self

    def logs(self):
        return "".join(f"\n--- {each.name}\n{each.log.read_text()[-3000:]}" for each in (*self.servers, *self.workers))


@contextmanager
def new_fleet():
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, Temporal() as temporal, Seaweed() as seaweed:
        yield Fleet(postgres, temporal, seaweed, Path(folder, "keys"))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = [str(Path(each).resolve()) if Path(each).is_file() else each for each in sys.argv[1:]]
    with suppress(KeyboardInterrupt), new_fleet() as fleet, fleet.running(given):
        token = fleet.remit("token", "create", "--tenant", "default", "--user", "admin", "--role", "admin")
        print(f"Servers: {', '.join(each.url for each in fleet.servers)}\nAn admin's token: {token.strip()}")
        print(f"Logs: {' '.join(str(each.log) for each in (*fleet.servers, *fleet.workers))}")
        print(
            "To use `remit` on it:", *(f"export {name}={value}" for name, value in fleet.settings.items()), sep="\n  "
        )
        print("Ctrl-C stops it, and deletes its data.", flush=True)
        signal.pause()
