"""The families and links that a formula can name."""

import importlib
import pkgutil
from functools import cache

from bayeskit.declaration import distributions
from bayeskit.declaration.distributions.base import Family
from bayeskit.errors import ModelError, suggestion

# The operation that inverts each link.
INVERSE_LINKS = {
    "identity": None,
    "log": "exp",
    "logit": "expit",
    "probit": "invprobit",
    "cloglog": "invcloglog",
    "inverse": "reciprocal",
}


@cache
def families() -> dict[str, Family]:
    names = (f"{distributions.__name__}.{module.name}" for module in pkgutil.iter_modules(distributions.__path__))
    modules = map(importlib.import_module, names)
    return {module.FAMILY.name: module.FAMILY for module in modules if hasattr(module, "FAMILY")}


def family_and_link(name: str, link: str | None) -> tuple[Family, str]:
    key = str(name).casefold()
    family = families().get("normal" if key == "gaussian" else key)
    if family is None:
        raise ModelError(f"There is no family {name!r}. The families are {', '.join(families())}.")
    if link is not None and link not in family.links:
        raise ModelError(f"The {family.name} family has no link {link!r}. {suggestion('', family.links)}")
    return family, link or family.links[0]
