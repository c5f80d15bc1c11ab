"""Declare a model once; get exact likelihoods, a PyMC posterior and confidence intervals side by side."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayeskit.api.exports import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Names are loaded on first use, so that `bayeskit --help` does not wait for NumPy.
    if name == "__version__":
        return import_module("importlib.metadata").version("bayeskit")
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module 'bayeskit' has no attribute {name!r}")
    exports = import_module("bayeskit.api.exports")
    if name != "__all__" and name not in exports.__all__:
        raise AttributeError(f"module 'bayeskit' has no attribute {name!r}")
    return getattr(exports, name)


def __dir__() -> list[str]:
    return __getattr__("__all__")
