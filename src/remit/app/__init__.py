"""Products built on runs: chat, the side channel, billing and the gateway."""
