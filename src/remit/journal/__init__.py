"""Storage, keys and bundles."""
