"""Programs that run in a Python of their own, with nothing but the standard library."""
