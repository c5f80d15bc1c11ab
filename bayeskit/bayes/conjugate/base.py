"""What a conjugate family provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, plain
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

type Frozen = Any
"""A frozen SciPy distribution."""


@dataclass(frozen=True)
class Update:
    """The exact posterior of the entries at `positions` in a layout of the parameters as declared.

    - `marginal` gives the distribution of one entry or of several, and `predictive` that of a term's outcomes.
    - `log_ratio` is the log of the prior density over the posterior density at `point`. Adding the
      log-likelihood there gives the log evidence.
    """

    name: str
    positions: Array
    point: Array
    log_ratio: float
    marginal: Callable[[Array], Frozen]
    predictive: Callable[[Term], Frozen]


def scaled_parameter(term: Term, argument: str) -> tuple[Array, Array]:
    """For each row, the one entry that an argument is a positive multiple of, and that multiple."""
    node: Node = term.arguments[argument]
    if isinstance(node, Predictor) and not node.offset.any():
        if node.level is not None and not len(node.columns):
            positions, multiples = node.level, node.level_weight
        else:
            positions, multiples = node.columns[(node.matrix != 0).argmax(axis=1)], node.matrix.sum(axis=1)
        is_single = (node.level is None) == bool(len(node.columns)) and ((node.matrix != 0).sum(axis=1) <= 1).all()
        if is_single and (multiples >= 0).all():
            return np.broadcast_to(positions, len(term.y)), np.broadcast_to(multiples, len(term.y))
    raise NotApplicableError(
        f"{argument} of {term.name!r} is not one parameter in each row, or a known multiple of one."
    )


def prior_arguments(
    layout: Layout, positions: Array, read: Callable[[Distribution], tuple[Any, Any] | None], wanted: str
) -> tuple[Array, Array]:
    """The two numbers that `read` finds in the prior of each entry."""
    pair = np.zeros((2, layout.size))
    for name, parameter in layout.parameters.items():
        if np.isin(positions, layout.positions[name]).any():
            pair[:, layout.block(name)] = _read_prior(parameter, read, wanted)
    return pair[0], pair[1]


def _read_prior(parameter: Parameter, read: Callable[[Distribution], tuple[Any, Any] | None], wanted: str) -> Array:
    numbers = read(parameter.prior) if parameter.prior else None
    if numbers is None or not all(isinstance(plain(number), np.ndarray) for number in numbers):
        raise NotApplicableError(
            f"The prior of {parameter.name!r} is {parameter.prior}, and it would have to be {wanted}."
        )
    return np.array([np.broadcast_to(plain(number), parameter.length) for number in numbers])


def alike(values: Array) -> Any:
    """One number if every row has the same, so that a predictive distribution is for one new outcome."""
    return values[0] if (values == values[0]).all() else values
