"""Correlations as one free PyMC variable with an LKJ prior. PyMC's own is a Cholesky factor under another shape."""

from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayeskit.bayes.inputs import Tensor
from bayeskit.declaration.distributions.multivariate_normal import LKJCorr
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices


class PartialCorrelations(Transform):
    """The inverse tanh of each pair's correlation given the variables before the first (Lewandowski et al., 2009)."""

    name, ndim_supp = "partial", 1

    def __init__(self, size: int) -> None:
        self.size, self.pairs = size, list(combinations(range(size), 2))

    def partials(self, value: Tensor) -> Tensor:
        given = {pair: value[..., index] for index, pair in enumerate(self.pairs)}
        for first in range(self.size):
            for i, j in combinations(range(first + 1, self.size), 2):
                a, b = given[first, i], given[first, j]
                given[i, j] = (given[i, j] - a * b) / pt.sqrt((1 - a**2) * (1 - b**2))
        return pt.stack(list(given.values()), axis=-1)

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        return pt.arctanh(self.partials(value))

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        partial = {pair: pt.tanh(value[..., index]) for index, pair in enumerate(self.pairs)}
        whole = dict(partial)
        for i, j in self.pairs:
            for first in reversed(range(i)):
                a, b = partial[first, i], partial[first, j]
                whole[i, j] = whole[i, j] * pt.sqrt((1 - a**2) * (1 - b**2)) + a * b
        return pt.stack(list(whole.values()), axis=-1)

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        powers = np.array([(self.size - i) / 2 for i, _ in self.pairs])
        return pt.sum(powers * pt.log1p(-(pt.tanh(value) ** 2)), axis=-1)


def correlations(name: str, count: int, eta: Tensor, dims: str | None) -> Tensor:
    transform = PartialCorrelations(len(correlation_matrices(np.zeros(count))))

    def logp(value: Tensor, eta: Tensor, _: Tensor) -> Tensor:
        # Each partial correlation is an independent beta on (−1, 1), with both shapes as here.
        shapes = eta + np.array([(transform.size - i - 2) / 2 for i, _ in transform.pairs])
        normaliser = pt.sum((2 * shapes - 1) * np.log(2) + 2 * pt.gammaln(shapes) - pt.gammaln(2 * shapes))
        log_determinant = pt.sum(pt.log1p(-(transform.partials(value) ** 2)), axis=-1)
        return pt.switch(pt.isnan(log_determinant), -np.inf, (eta - 1) * log_determinant - normaliser)

    def random(eta: Array, _: Array, rng: np.random.Generator, size: Any) -> Array:
        shape = () if size is None else tuple(size)
        return LKJCorr.draw(rng, (int(np.prod(shape)), count), np.ravel(eta)[0]).reshape(*shape, count)

    return pm.CustomDist(
        name,
        eta,
        np.zeros(count),  # PyMC reads the variable's shape from its inputs.
        logp=logp,
        random=random,
        support_point=lambda variable, *_: pt.zeros_like(variable),
        signature="(),(pair)->(pair)",
        default_transform=transform,
        dims=dims,
    )
