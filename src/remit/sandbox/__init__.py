"""Isolation for commands and file tools."""
