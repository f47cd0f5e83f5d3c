"""Evaluations: is this profile better than that one? Every case is an ordinary run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from remit.evals.api import as_tests as as_tests
    from remit.evals.api import evaluate as evaluate
    from remit.evals.checks import Case as Case

_MODULES = {"Case": "checks", "as_tests": "api", "evaluate": "api"}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'remit.evals' has no attribute {name!r}")
        return getattr(import_module(f"remit.evals.{_MODULES[name]}"), name)
