"""Puts an agent in a named sandbox. It shares the files, mounts and harness; its network and secrets are its own."""

from dataclasses import replace

from remit.profiles.profile import amended, fields_of
from remit.runtime.sandboxes.registry import Box
from remit.runtime.setup import Setup


def inside(setup: Setup, box: Box) -> Setup:
    backend = box.record.backend if setup.sandbox == "auto" else setup.sandbox
    mounts = list(dict.fromkeys([*box.record.mounts, *setup.mounts]))
    harness = None if setup.workflow or fields_of(setup.amended).harness else box.record.effective.get("harness")
    return replace(
        setup, amended=amended(setup.amended, harness=harness), sandbox=backend, sandbox_id=box.id, mounts=mounts
    )
