"""The families and links that a formula can name."""

import importlib
import math
import pkgutil
from dataclasses import replace
from functools import cache

from bayeskit.declaration import distributions
from bayeskit.declaration.distributions.base import Distribution, Extra, Family
from bayeskit.errors import ModelError, suggestion

# The operation that inverts each link.
INVERSE_LINKS = {
    "identity": None,
    "log": "exp",
    "logit": "expit",
    "probit": "invprobit",
    "cloglog": "invcloglog",
    "inverse": "reciprocal",
    "softmax": None,
}


@cache
def families() -> dict[str, Family]:
    names = (f"{distributions.__name__}.{module.name}" for module in pkgutil.iter_modules(distributions.__path__))
    modules = map(importlib.import_module, names)
    return {module.FAMILY.name: module.FAMILY for module in modules if hasattr(module, "FAMILY")}


def family_and_link(name: str | type[Distribution], link: str | None) -> tuple[Family, str]:
    if isinstance(name, type) and issubclass(name, Distribution):
        family: Family | None = _family_of(name)
    else:
        key = str(name).casefold()
        family = families().get("normal" if key == "gaussian" else key)
    if family is None:
        raise ModelError(
            f"There is no family {name!r}. The families are {', '.join(families())}. "
            "bk.Model has more, such as bk.Multinomial and bk.Uniform."
        )
    if link is not None and link not in family.links:
        raise ModelError(f"The {family.name} family has no link {link!r}. {suggestion('', family.links)}")
    return family, link or family.links[0]


def ratio_noun(family: Family, link: str) -> str:
    """What a coefficient's exponential is called, if it is a ratio."""
    by_link = {"logit": "odds ratio", "softmax": "odds ratio", "cloglog": "hazard ratio", "log": family.ratio}
    return by_link.get(link, "")


def _family_of(distribution: type[Distribution]) -> Family:
    """A user's distribution, with the predictor in its `location` and a parameter for each other argument."""
    location, domains = str(distribution.location), getattr(distribution, "domains", {})
    if location not in domains or distribution.is_built_in():
        raise ModelError(
            "family= is a family's name, or a distribution of your own whose `location` names the argument that "
            "the predictor sets."
        )
    lower, upper = domains[location].lower, domains[location].upper
    links = ("log", "identity") if lower >= 0 and upper == math.inf else ("identity", "log")
    links = ("logit", "probit") if (lower, upper) == (0, 1) else links
    extras = {name: Extra(None, replace(domain, closed=True)) for name, domain in domains.items() if name != location}
    return Family(
        distribution.title(), lambda mean, **others: distribution(**{location: mean}, **others), links, extras
    )
