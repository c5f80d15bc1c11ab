"""What the form of a model says about the number of its modes."""

import numpy as np

from bayeskit.declaration.distributions.exponential import ShiftedExponential
from bayeskit.declaration.distributions.law import Constraint
from bayeskit.declaration.distributions.multivariate_normal import Multinormal
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.likelihood import nodes
from bayeskit.likelihood.sufficiency import is_scalar
from bayeskit.likelihood.terms import Term


def has_one_mode(terms: list[Term]) -> bool:
    """Whether each location is linear under a concave link, with at most one tame dispersion parameter in all."""
    if is_saturated_multinormal(terms) or _is_one_sample_between_edges(terms):
        return True
    dispersions: set[tuple[int, ...]] = set()
    for term in terms:
        law = term.distribution
        for name, node in term.arguments.items():
            if isinstance(node, np.ndarray):
                continue
            form = nodes.linear_form(node)
            if form is None:
                return False
            if not law.is_concave_in(name, form[0]):
                if name == law.location or name in law.other_guesses or not law.concave_links or not is_scalar(node):
                    return False
                dispersions.add(tuple(form[1].columns))
    return not dispersions or (len(dispersions) == 1 and not _is_all_one_sided(terms))


def _is_one_sample_between_edges(terms: list[Term]) -> bool:
    """A uniform or a shifted exponential with plain parameters: its likelihood falls steadily from a corner."""
    samples = [term for term in terms if term.distribution is not Constraint]
    return (
        len(samples) == 1
        and samples[0].distribution in (Uniform, ShiftedExponential)
        and all(
            is_scalar(node) and (isinstance(node, np.ndarray) or nodes.linear_form(node))
            for node in samples[0].arguments.values()
        )
    )


def _is_all_one_sided(terms: list[Term]) -> bool:
    """If every outcome is only known to be above or below a value, the spread can run off with the location."""
    return all(term.peers is not None and np.all(term.distribution.rising(term.y, term.known)) for term in terms)


def is_regression(terms: list[Term]) -> bool:
    """Whether each location is a link of a predictor, and each other unknown argument is one plain parameter."""
    return all(
        nodes.linear_form(node) is not None
        if name == term.distribution.location
        else is_scalar(node) and len(nodes.predictors(node)) == 1 and len(nodes.predictors(node)[0].columns) == 1
        for term in terms
        for name, node in term.arguments.items()
        if not isinstance(node, np.ndarray)
    )


def dispersions(terms: list[Term]) -> list[int]:
    """In a regression, the entries of the further parameters that can add a mode."""
    arguments = (
        [term.arguments[name] for term in terms for name in term.distribution.other_guesses]
        if is_regression(terms)
        else []
    )
    return sorted({int(predictor.columns[0]) for predictor in nodes.predictors(*arguments)})


def can_hide_modes(terms: list[Term]) -> bool:
    """Whether heavy tails or a mixture let the location have several modes by itself."""
    laws = [term.distribution for term in terms]
    is_concave_given_the_rest = is_regression(terms) and all(
        term.location is None or term.location[0] in term.distribution.concave_links for term in terms
    )
    return _is_all_one_sided(terms) or any(
        law.has_heavy_tails or (law.other_guesses and not is_concave_given_the_rest) for law in laws
    )


def is_saturated_multinormal(terms: list[Term]) -> bool:
    """Whether every SD and correlation is a parameter of its own, and all the means are known or have one design."""
    if len(terms) != 1 or not issubclass(terms[0].distribution, Multinormal):
        return False
    designs, used = [], []
    for name, node in terms[0].arguments.items():
        parts = nodes.predictors(node)
        if name.startswith("mu["):
            if isinstance(node, nodes.Call) or (parts and parts[0].level is not None):
                return False
            designs.append(parts[0].matrix[:, parts[0].matrix.any(axis=0)] if parts else np.zeros(0))
        elif not name.startswith("y[") and not (len(parts) == 1 and len(parts[0].columns) == 1 and is_scalar(node)):
            return False
        used += [column for part in parts for column in part.columns[part.matrix.any(axis=0)].tolist()]
    return len(used) == len(set(used)) and all(np.array_equal(design, designs[0]) for design in designs)
