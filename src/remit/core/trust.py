"""Where a piece of context came from."""

from typing import Literal

Trust = Literal[
    "control",  # The profile, and Remit itself.
    "user",  # The person's own words.
    "trusted",  # Output of a tool declared `trusted=True`.
    "untrusted",  # Any other tool output, file or page.
    "model",  # Text that a model wrote.
    "secret",  # Never shown: it is masked before it is recorded.
]
