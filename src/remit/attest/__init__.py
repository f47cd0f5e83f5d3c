"""Checks evidence of what machine a program runs on. It says nothing of whether the program's results are right."""

from remit.attest.evidence import Evidence
from remit.attest.verdict import Verdict, verify

__all__ = ["Evidence", "Verdict", "verify"]
