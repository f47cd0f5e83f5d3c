"""The public names, which `remit` re-exports."""
