"""The vector of unconstrained values that stands for all of a model's parameters."""

from collections.abc import Iterable, Mapping

import numpy as np

from bayeskit.declaration.parameters import Parameter
from bayeskit.likelihood.nodes import Predictor
from bayeskit.numerics.arrays import Array


class Layout:
    """Where each parameter lies in the vector. A ranged parameter is held as its logarithm or its logit.

    A simplex is held as it is. Its last entry is unused, since the others determine that element.
    """

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.positions: dict[str, range] = {}
        self.size = 0
        for name, parameter in self.parameters.items():
            self.positions[name] = range(self.size, self.size + parameter.length)
            self.size += parameter.length
        self._simplexes = [self.positions[p.name] for p in self.parameters.values() if p.structure == "simplex"]

    def block(self, name: str) -> slice:
        return slice(self.positions[name].start, self.positions[name].stop)

    def parameter_at(self, position: int) -> Parameter:
        return next(self.parameters[name] for name, block in self.positions.items() if position < block.stop)

    def name_at(self, position: int) -> str:
        parameter = self.parameter_at(position)
        return parameter.element_names[position - self.positions[parameter.name].start]

    def element(self, position: int) -> Predictor:
        """One element on its unconstrained scale."""
        parameter = self.parameter_at(position)
        *others, last = self.positions[parameter.name] if parameter.structure == "simplex" else [-1]
        return Predictor.scalar(others, -np.ones(len(others)), 1.0) if position == last else Predictor.scalar(position)

    def elements(self, free: Array, total: float = 1.0) -> Array:
        """Every element on its unconstrained scale. With a `total` of zero, the change in each."""
        free = free[..., : self.size].copy()
        for block in self._simplexes:
            free[..., block.stop - 1] = total - free[..., block.start : block.stop - 1].sum(axis=-1)
        return free

    def known(self, determined: Array) -> Array:
        """Which elements are determined, given which entries are."""
        known = determined[: self.size].copy()
        for block in self._simplexes:
            known[block.stop - 1] = known[block.start : block.stop - 1].all()
        return known

    def natural(self, free: Array) -> dict[str, Array]:
        free = self.elements(free)
        return {name: p.range.constrain(free[..., self.block(name)]) for name, p in self.parameters.items()}

    def free(self, natural: Mapping[str, Array]) -> Array:
        return np.concatenate([p.range.unconstrain(natural[name]) for name, p in self.parameters.items()], axis=-1)
