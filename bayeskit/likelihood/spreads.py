"""Recognising normal rows whose SDs are known multiples of one."""

from dataclasses import replace

import numpy as np

from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.likelihood import nodes
from bayeskit.likelihood.nodes import Node
from bayeskit.likelihood.sufficiency import is_scalar
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array


def are_normal(terms: list[Term]) -> bool:
    return all(term.distribution in (Normal, LogNormal) for term in terms)


def common_sigma(terms: list[Term], size: int) -> tuple[Node, list[Array]] | None:
    """The one SD, as a tree in a layout of this size, and each term's multiples of it. A known one is 1."""
    if not are_normal(terms):
        return None
    sigmas, multiples = zip(*(_split(term.arguments["sigma"]) for term in terms), strict=True)
    probes = np.random.default_rng(0).uniform(0.3, 1.1, (2, size))
    is_common = all(map(is_scalar, sigmas)) and all(
        np.array_equal(nodes.value(sigma, probes), nodes.value(sigmas[0], probes)) for sigma in sigmas[1:]
    )
    return (sigmas[0], list(multiples)) if is_common else None


def _split(sigma: Node) -> tuple[Node, Array]:
    if isinstance(sigma, np.ndarray):
        return np.ones(1), sigma
    form = nodes.linear_form(sigma)
    if form is None or form[0] != "exp":
        return sigma, np.ones(1)
    return nodes.call("exp", replace(form[1], offset=np.zeros(1))), np.exp(form[1].offset)
