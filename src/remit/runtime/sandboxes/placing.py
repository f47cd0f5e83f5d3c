"""Puts an agent in a named sandbox. It shares the files and the mounts; its network and secrets are its own."""

from dataclasses import replace

from remit.runtime.sandboxes.registry import Box
from remit.runtime.setup import Setup


def inside(setup: Setup, box: Box) -> Setup:
    backend = box.record.backend if setup.sandbox == "auto" else setup.sandbox
    mounts = list(dict.fromkeys([*box.record.mounts, *setup.mounts]))
    return replace(setup, sandbox=backend, sandbox_id=box.id, mounts=mounts)
