"""Each independent unit's value of some estimating equations, with their derivatives, in standard coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from bayeskit.likelihood.independent import IndependentUnits
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

# Third derivatives are differenced from second ones, over this share of a tilt, which is on the scale of the noise.
THIRD_STEP = 1e-5


class Part:
    """What some rows add to the equations: each of a few *residuals* times its own `factors`, whose columns are
    equations. Given factors, the one residual is the tree's value. Otherwise the equations are its score, so that the
    residuals are its slopes in its predictors, and the factors are those predictors' designs.
    """

    def __init__(self, tree: Node, term: Term, units: IndependentUnits, factor: Predictor | None = None) -> None:
        self.kernel, self.predictors, self.data = kernel_of(tree)
        self._is_score, self.factors = factor is None, self.predictors if factor is None else [factor]
        self.rows, codes, shares = len(term.y), units.codes[term.name][term.rows], units.shares[term.name][term.rows]
        is_plain = self.rows == len(units.counts) and (shares == 1).all() and (codes == np.arange(self.rows)).all()
        self.is_linear, self._sums = isinstance(tree, Predictor), None
        if self._is_score:
            self.is_linear = self.kernel.is_quadratic_in(tuple(range(len(self.predictors))))
        if not is_plain:
            self._sums = sparse.csc_array((shares, codes, np.arange(self.rows + 1)), (len(units.counts), self.rows))

    @property
    def is_alike(self) -> bool:
        """Whether every row is a unit of its own, with the same designs."""
        designs = (each.matrix for each in (*self.factors, *self.predictors))
        return self._sums is None and all((matrix == matrix[0]).all() for matrix in designs)

    def by_unit(self, values: Array) -> Array:
        if self._sums is None:
            return values
        return (self._sums @ values.reshape(-1, self.rows).T).T.reshape(*values.shape[:-1], -1)

    def by_row(self, values: Array) -> Array:
        return values if self._sums is None else values @ self._sums

    @cached_property
    def _constant(self) -> Array:
        return self.kernel.function(None)(*self.data)[0]

    def _outputs(self, arguments: list[Array], order: int) -> list[Array]:
        value, *derivatives = self.kernel.function(order)(*arguments, *self.data)
        if len(arguments) > 1:
            # 0 × ∞ arises where a row does not depend on a predictor, as with a dose of zero to a power.
            derivatives = [np.where(np.isnan(each) & np.isfinite(value), 0.0, each) for each in derivatives]
        return [value, *derivatives]

    def _square(self, outputs: list[Array]) -> list[list[Array]]:
        count = len(self.predictors)
        bends = dict(zip(self.kernel.pairs, outputs[1 + count :], strict=True))
        return [[bends[min(k, m), max(k, m)] for m in range(count)] for k in range(count)]

    def residuals(self, arguments: list[Array]) -> tuple[list[Array], list[list[Array]]]:
        """The residuals, and each one's slope in each predictor."""
        outputs = self._outputs(arguments, 1 + self._is_score)
        if self._is_score:
            return [each + 0 * outputs[0] for each in outputs[1 : 1 + len(arguments)]], self._square(outputs)
        return [outputs[0] + self._constant], [outputs[1:]]

    def bends(self, arguments: list[Array], loadings: list[Array]) -> Iterator[tuple[Predictor, Predictor, Array]]:
        """The second derivatives, in each pair of predictors, of the residuals times these loadings."""
        if self.is_linear:
            return
        if self._is_score:
            ahead, behind = (
                self._square(self._outputs([a + step * u for a, u in zip(arguments, loadings, strict=True)], 2))
                for step in (THIRD_STEP, -THIRD_STEP)
            )
        else:
            ahead = self._square(self._outputs(arguments, 2))
        for k, first in enumerate(self.predictors):
            for m, second in enumerate(self.predictors):
                bend = (ahead[k][m] - behind[k][m]) / (2 * THIRD_STEP) if self._is_score else ahead[k][m] * loadings[0]
                yield first, second, np.nan_to_num(bend)

    def design(self, predictor: Predictor) -> Array:
        """With a row for each of its columns."""
        return np.broadcast_to(predictor.matrix.T, (len(predictor.columns), self.rows))


@dataclass(frozen=True, eq=False)
class System:
    """So many equations (`count`) in so many coordinates (`size`). A `mixing` matrix replaces them by combinations."""

    parts: list[Part]
    units: IndependentUnits
    count: int
    size: int
    mixing: Array | None = None

    @cached_property
    def is_linear(self) -> bool:
        return all(part.is_linear for part in self.parts)

    @cached_property
    def is_a_shift(self) -> bool:
        """Whether the units' equations differ from each other only by constants, as those of a mean do."""
        return self.is_linear and all(part.is_alike for part in self.parts)

    def at(self, points: Array) -> "Values":
        return Values(self, points)


class Values:
    """A system at a batch of points. `vectors` has axes (batch, equation, unit).

    A `tilt` is a combination of the equations, and `weights` are the units'. Methods that take one of each are for
    a batch of one point.
    """

    def __init__(self, system: System, points: Array) -> None:
        self._system, self._batch = system, len(points)
        self._arguments = [[each.at(points) for each in part.predictors] for part in system.parts]
        self._residuals = [part.residuals(own) for part, own in zip(system.parts, self._arguments, strict=True)]

    def _factored(self) -> Iterator[tuple[Part, Predictor, Array]]:
        for part, (residuals, _) in zip(self._system.parts, self._residuals, strict=True):
            for factor, residual in zip(part.factors, residuals, strict=True):
                yield part, factor, np.broadcast_to(residual, (self._batch, part.rows))

    @cached_property
    def vectors(self) -> Array:
        system = self._system
        pieces = [(f.columns, part.by_unit(own[:, None] * part.design(f))) for part, f, own in self._factored()]
        vectors = pieces[0][1]
        if len(pieces) > 1 or len(pieces[0][0]) < system.count:
            vectors = np.zeros((self._batch, system.count, len(system.units.counts)))
            for columns, piece in pieces:
                vectors[:, columns] += piece
        return vectors if system.mixing is None else system.mixing @ vectors

    @cached_property
    def sums(self) -> Array:
        """Those of the `vectors` over the units, which take far less memory."""
        system = self._system
        sums = np.zeros((self._batch, system.count))
        for part, factor, residual in self._factored():
            sums[:, factor.columns] += (residual * part.by_row(system.units.counts)) @ part.design(factor).T
        return sums if system.mixing is None else sums @ system.mixing.T

    @property
    def sizes(self) -> Array:
        """At a batch of one point, the root of each equation's sum of squares."""
        return np.sqrt(np.einsum("eu,eu,u->e", self.vectors[0], self.vectors[0], self._system.units.counts))

    def _loadings(self, part: Part, tilts: Array) -> list[Array]:
        mixing = self._system.mixing
        return [factor.along(tilts if mixing is None else tilts @ mixing) for factor in part.factors]

    def _tilted_slopes(self, tilts: Array) -> Iterator[tuple[Part, Predictor, Array]]:
        for part, (_, slopes) in zip(self._system.parts, self._residuals, strict=True):
            loadings = self._loadings(part, tilts)
            for k, predictor in enumerate(part.predictors):
                yield part, predictor, reduce(np.add, (u * own[k] for u, own in zip(loadings, slopes, strict=True)))

    def gradients(self, tilts: Array, weights: Array) -> Array:
        """At each point, that of the weighted sum of the tilted equations."""
        gradients = np.zeros((self._batch, self._system.size))
        for part, predictor, slopes in self._tilted_slopes(tilts):
            gradients[:, predictor.columns] += (slopes * part.by_row(weights)) @ part.design(predictor).T
        return gradients

    def unit_gradients(self, tilt: Array) -> Array:
        """That of each unit's tilted equations, with axes (coordinate, unit)."""
        gradients = np.zeros((self._system.size, len(self._system.units.counts)))
        for part, predictor, slopes in self._tilted_slopes(tilt[None]):
            gradients[predictor.columns] += part.by_unit(slopes * part.design(predictor))
        return gradients

    def jacobian(self, weights: Array) -> Array:
        """That of the equations' weighted sums, with axes (equation, coordinate)."""
        system = self._system
        jacobian = np.zeros((system.count, system.size))
        for part, (_, slopes) in zip(system.parts, self._residuals, strict=True):
            own = part.by_row(weights)
            for factor, row in zip(part.factors, slopes, strict=True):
                for predictor, slope in zip(part.predictors, row, strict=True):
                    _add_products(jacobian, part, factor, predictor, own * slope)
        return jacobian if system.mixing is None else system.mixing @ jacobian

    def hessian(self, tilt: Array, weights: Array) -> Array:
        """That of the weighted sum of the tilted equations."""
        hessian = np.zeros((self._system.size,) * 2)
        for part, arguments in zip(self._system.parts, self._arguments, strict=True):
            own = part.by_row(weights)
            for first, second, bend in part.bends(arguments, self._loadings(part, tilt[None])):
                _add_products(hessian, part, first, second, own * bend)
        return hessian


def _add_products(matrix: Array, part: Part, left: Predictor, right: Predictor, weights: Array) -> None:
    matrix[left.columns[:, None], right.columns] += (part.design(left) * weights) @ part.design(right).T
