"""What a conjugate family provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, plain
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import prior_of
from bayeskit.errors import ImproperPosteriorError, NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

type Frozen = Any
"""A frozen SciPy distribution."""


@dataclass(frozen=True)
class Part:
    """Some parameters, in a layout of all of them as declared, and the terms that read them."""

    terms: list[Term]
    parameters: list[Parameter]
    layout: Layout
    held: dict[str, Array]

    @property
    def positions(self) -> Array:
        return np.concatenate([self.layout.positions[parameter.name] for parameter in self.parameters])

    def prior_numbers(self, read: Callable[[Distribution], tuple[Any, Any] | None], wanted: str) -> Array:
        """The two numbers that `read` finds in the prior of each entry of the layout."""
        pair = np.zeros((2, self.layout.size))
        for parameter in self.parameters:
            if parameter.structure == "ordered":
                raise NotApplicableError(f"The elements of {parameter.name!r} are tied together.")
            numbers = read(prior_of(parameter))
            if numbers is None or not all(isinstance(plain(number), np.ndarray) for number in numbers):
                raise wrong_prior(parameter, wanted)
            pair[:, self.layout.block(parameter.name)] = [np.broadcast_to(plain(n), parameter.length) for n in numbers]
        return pair

    def as_priors(self, prior: Callable[..., Distribution], *arguments: Array) -> dict[str, Distribution]:
        """For independent entries, from each argument's value at every entry of the layout."""
        places = {
            each.name: self.layout.block(each.name) if each.is_vector else self.layout.positions[each.name][0]
            for each in self.parameters
        }
        return {name: prior(*(argument[place] for argument in arguments)) for name, place in places.items()}


@dataclass(frozen=True)
class Update:
    """The exact posterior of the entries at `positions`. Its log density at `point` is `log_density`.

    - `marginal` gives the distribution of one entry or of several, and `predictive` that of an observation's outcomes.
    - `draw` gives so many rows of independent draws, and `priors` the posterior as each parameter's next prior.
    - `contrast` gives the distribution of a constant plus a weighted sum of the layout's entries, if that is known.
    """

    name: str
    positions: Array
    point: Array
    log_density: float
    marginal: Callable[[Array], Frozen]
    predictive: Callable[[list[Term]], Frozen]
    draw: Callable[[np.random.Generator, int], Array]
    priors: Callable[[], dict[str, Distribution]]
    contrast: Callable[[Array, float], Frozen | None] = lambda weights, constant: None


def independent(
    name: str,
    part: Part,
    marginal: Callable[[Array], Frozen],
    predictive: Callable[[list[Term]], Frozen],
    priors: Callable[[], dict[str, Distribution]],
) -> Update:
    """For entries that are independent of each other."""
    positions = part.positions
    exact = marginal(positions)
    if not np.isfinite(point := exact.mean()).all():
        raise ImproperPosteriorError("The posterior is improper. Give every parameter a proper prior.")

    def draw(rng: np.random.Generator, count: int) -> Array:
        return exact.rvs((count, len(positions)), random_state=rng)

    return Update(name, positions, point, float(exact.logpdf(point).sum()), marginal, predictive, draw, priors)


def wrong_prior(parameter: Parameter, wanted: str) -> NotApplicableError:
    return NotApplicableError(
        f"The prior of {parameter.name!r} is {parameter.prior}, and it would have to be {wanted}."
    )


def scaled_parameter(term: Term, argument: str, node: Node = None) -> tuple[Array, Array]:
    """For each row, the one entry that an argument (or this `node` in it) is a multiple of, and that multiple."""
    node = term.arguments[argument] if node is None else node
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


def alike(values: Array) -> Any:
    """One number if every row has the same, so that a predictive distribution is for one new outcome."""
    return values[0] if (values == values[0]).all() else values
