"""Named connections to HTTP services."""
