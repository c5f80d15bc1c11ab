"""The likelihood path's trees as PyTensor graphs over an unconstrained vector, with all of their data as inputs."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import sympy
from scipy import sparse

from bayeskit.bayes.densities import TENSOR
from bayeskit.bayes.inputs import Tensor, by_row, data
from bayeskit.declaration.symbolic import Symbolic, generated
from bayeskit.likelihood.kernels import Kernel, kernel_of
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array, at_rows

# A design of more columns than this, and with at most this share of its cells filled, is read cell by cell.
MANY_COLUMNS, SPARSE_SHARE = 30, 0.1


@lru_cache(maxsize=512)
def _hoisted(kernel: Kernel, expression: Symbolic) -> tuple[Callable[..., list[Array]], Callable[..., Tensor]]:
    """For some of a kernel: a function that gives its parts that hold only data; and itself, from those."""
    predictors, found = kernel.symbols["predictor"], dict[Symbolic, Symbolic]()

    def hoist(part: Symbolic) -> Symbolic:
        if not part.has(*predictors):
            return found.setdefault(part, sympy.Symbol(f"h{len(found)}")) if part.free_symbols else part
        if part.is_Add or part.is_Mul:
            known, rest = part.as_independent(*predictors, as_Add=part.is_Add)
            return part.func(hoist(known), *map(hoist, part.func.make_args(rest)))
        return part.func(*map(hoist, part.args)) if part.args else part

    varying = hoist(expression)
    return generated(kernel.symbols["data"], list(found)), generated([*predictors, *found.values()], varying, TENSOR)


def _sum(kernel: Kernel, expression: Symbolic, predictors: list[Tensor], arrays: list[Array], weights: Array) -> Tensor:
    if expression == 0:
        return 0.0
    prepare, function = _hoisted(kernel, expression)
    parts = [by_row(np.atleast_1d(part).astype(float)) for part in prepare(*arrays)]
    return pt.sum(function(*predictors, *parts) * data(weights))


def sparse_product(matrix: sparse.sparray, vector: Tensor) -> Tensor:
    cells = matrix.tocoo()
    rows, columns = (data(each.astype(np.int64)) for each in cells.coords)
    return pt.zeros((data(matrix.shape[0]),))[rows].inc(data(cells.data.astype(float)) * vector[columns])


def _predictor(predictor: Predictor, free: Tensor, deviations: Mapping[str, Tensor]) -> Tensor:
    matrix, own = predictor.matrix, free[data(predictor.columns)]
    parts = [by_row(predictor.offset)] if predictor.offset.any() else []
    if len(matrix) > 1 and matrix.shape[1] > MANY_COLUMNS and np.count_nonzero(matrix) < SPARSE_SHARE * matrix.size:
        parts.append(sparse_product(sparse.coo_array(matrix), own))
    elif matrix.size:
        parts.append(pt.dot(own, data(matrix.T)) if len(matrix) > 1 else pt.sum(own * data(matrix[0]), keepdims=True))
    if predictor.level is not None:
        parts.append(free[by_row(predictor.level)] * by_row(predictor.level_weight))
    parts += [deviations[name] * by_row(values) for name, values in predictor.effects.items()]
    return sum(parts[1:], parts[0]) if parts else pt.zeros(1)


def row_sum(node: Node, weights: Array, free: Tensor, deviations: Mapping[str, Tensor]) -> Tensor:
    """With every constant. `deviations` hold each effect's value in each row."""
    total = RowSum(node, weights)
    predictors = [_predictor(each, free, deviations) for each in total.predictors]
    kernel, symbols = total.kernel, total.kernel.symbols
    by_rows = [
        symbol
        for symbol, each in zip(symbols["predictor"], total.predictors, strict=True)
        if len(each) > 1 or each.effects
    ]
    # The dear parts often read only a dispersion and a count, and are then needed once for each distinct count.
    shared, own = kernel.varying.as_independent(*by_rows, as_Add=True) if by_rows else (0, kernel.varying)
    read = [
        each for symbol, each in zip(symbols["data"], total.data, strict=True) if symbol in sympy.S(shared).free_symbols
    ]
    columns = np.column_stack([np.broadcast_to(each, len(weights)) for each in read or [np.zeros(1)]])
    first, codes = _distinct_rows(columns)
    few = [at_rows(each, first) for each in total.data]
    return (
        _sum(kernel, own, predictors, total.data, weights)
        + _sum(kernel, shared, predictors, few, np.bincount(codes, weights))
        + data(total.constant)
    )


def _distinct_rows(columns: Array) -> tuple[Array, Array]:
    """The first row of each kind, and each row's kind."""
    codes = pd.DataFrame(columns).groupby(list(range(columns.shape[1])), dropna=False).ngroup().to_numpy()
    return np.unique(codes, return_index=True)[1], codes


def pooled_sum(trees: list[tuple[Node, int]], free: Tensor, size: int) -> Tensor:
    """The sum over all rows of many small trees, each with its number of rows. Those of one form become one."""
    forms: dict[Kernel, list[Any]] = {}
    for tree, rows in trees:
        kernel, predictors, arrays = kernel_of(tree)
        columns = [np.broadcast_to(each, rows) for each in (*(part.offset for part in predictors), *arrays)]
        forms.setdefault(kernel, []).append((columns, [part.design(rows, size) for part in predictors]))
    total, constant = 0.0, 0.0
    for kernel, members in forms.items():
        columns = [np.concatenate(each) for each in zip(*(columns for columns, _ in members), strict=True)]
        designs = [sparse.vstack(each) for each in zip(*(designs for _, designs in members), strict=True)]
        predictors = [
            sparse_product(design, free) + data(offset) for design, offset in zip(designs, columns, strict=False)
        ]
        arrays, ones = columns[len(designs) :], np.ones(len(columns[0]))
        total += _sum(kernel, kernel.varying, predictors, arrays, ones)
        constant += float(np.sum(kernel.function(None)(*arrays)[0] * ones))
    return total + data(constant)
