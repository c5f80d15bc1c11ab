"""The vector of unconstrained values that stands for all of a model's parameters."""

from collections.abc import Iterable, Mapping

import numpy as np

from bayeskit.declaration.parameters import Parameter
from bayeskit.numerics.arrays import Array


class Layout:
    """Where each parameter lies in the vector. A ranged parameter is held as its logarithm or its logit."""

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.positions: dict[str, range] = {}
        self.size = 0
        for name, parameter in self.parameters.items():
            self.positions[name] = range(self.size, self.size + parameter.length)
            self.size += parameter.length

    def block(self, name: str) -> slice:
        return slice(self.positions[name].start, self.positions[name].stop)

    def parameter_at(self, position: int) -> Parameter:
        return next(self.parameters[name] for name, block in self.positions.items() if position < block.stop)

    def name_at(self, position: int) -> str:
        parameter = self.parameter_at(position)
        return parameter.element_names[position - self.positions[parameter.name].start]

    def natural(self, free: Array) -> dict[str, Array]:
        return {name: p.range.constrain(free[..., self.block(name)]) for name, p in self.parameters.items()}

    def free(self, natural: Mapping[str, Array]) -> Array:
        return np.concatenate([p.range.unconstrain(natural[name]) for name, p in self.parameters.items()], axis=-1)
