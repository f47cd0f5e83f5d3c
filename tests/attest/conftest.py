import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import eventually


class Tpm:
    def __init__(self, folder):
        self.folder, self.tcti = folder, f"swtpm:path={folder}/tpm"

    def run(self, *command):
        environment = os.environ | {"TPM2TOOLS_TCTI": self.tcti}
        subprocess.run(command, cwd=self.folder, env=environment, check=True, capture_output=True)
        subprocess.run(["tpm2_flushcontext", "-t"], env=environment, check=True)  # There is no resource manager.

    def provision(self, algorithm, scheme):
        """Returns what a verifier would accept of it."""
        self.run("tpm2_createek", "-c", "ek", "-G", "ecc")
        self.run("tpm2_createak", "-C", "ek", "-c", "ak", "-G", algorithm, "-s", scheme, "-f", "der", "-u", "ak.der")
        self.run("tpm2_evictcontrol", "-c", "ak", "0x81010002")
        self.run("tpm2_pcrextend", f"7:sha256={'ab' * 32}")
        self.accepted = {
            "roots": [hashlib.sha256((self.folder / "ak.der").read_bytes()).hexdigest()],
            "measurements": {"pcr7": [hashlib.sha256(bytes(32) + b"\xab" * 32).hexdigest()]},
        }


@pytest.fixture
def tpm(home, request):
    """A software TPM, which the home takes its evidence from."""
    with tempfile.TemporaryDirectory() as folder:  # A socket's path has to be short.
        sockets = ["--server", f"type=unixio,path={folder}/tpm", "--ctrl", f"type=unixio,path={folder}/tpm.ctrl"]
        state = ["--tpmstate", f"dir={folder}", "--flags", "not-need-init,startup-clear"]
        with subprocess.Popen(["swtpm", "socket", "--tpm2", *sockets, *state]) as process:
            try:
                eventually(lambda: Path(folder, "tpm").exists() and Path(folder, "tpm.ctrl").exists())
                device = Tpm(Path(folder))
                device.provision(*getattr(request, "param", ("ecc", "ecdsa")))
                home.mkdir(exist_ok=True)
                (home / "config.toml").write_text(f'[attestation]\nsource = "tpm"\ntcti = "{device.tcti}"')
                yield device
            finally:
                process.terminate()
