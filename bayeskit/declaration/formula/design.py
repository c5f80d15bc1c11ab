"""A formula's design matrix, on the model's rows or on new ones."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning
from formulaic.parser.types import Term

from bayeskit.declaration.expressions import Constant, DataDependent, Dot, Expression
from bayeskit.declaration.formula.parsing import Parsed
from bayeskit.declaration.parameters import MOST_CELLS, MOST_COLUMNS, Parameter
from bayeskit.errors import DataError, ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames


@dataclass(frozen=True, eq=False)
class Design:
    """`levels` holds each input column's levels, or None for numbers. `matrix` is the design on `source`."""

    spec: ModelSpec
    levels: Mapping[str, pd.Index | None]
    names: list[str]
    terms: list[str]
    source: pd.DataFrame
    matrix: Array

    def on(self, data: pd.DataFrame) -> Array:
        if data is self.source or (
            len(data) == len(self.source)
            and all(frames.column(data, name).equals(self.source[name]) for name in self.levels)
        ):
            return self.matrix
        if self._term_that_reads_other_rows:
            raise ModelError(
                f"The term {self._term_that_reads_other_rows!r} is computed from a whole column, so it would mean "
                "something else on other rows. Use center() or scale(), or write the number into the formula."
            )
        return self._built_on(data)

    @cached_property
    def _term_that_reads_other_rows(self) -> str | None:
        """Such as I(x - x.mean()). Rebuilding the rows at each end of each numeric column shows it up."""
        transforms = [
            factor for term in self.spec.formula for factor in term.factors if factor.eval_method.value == "python"
        ]
        for name, levels in self.levels.items():
            if levels is None and any(name in factor.expr for factor in transforms):
                order = np.argsort(frames.numbers(self.source[name]))
                count = min(len(order) // 2 + 1, 200)
                for rows in (order[:count], order[-count:]):
                    rebuilt, original = self._built_on(self.source.iloc[rows], checked=False), self.matrix[rows]
                    differs = ~(np.abs(rebuilt - original) <= 1e-9 * np.abs(original).max(axis=0) + 1e-14).all(axis=0)
                    if differs.any():
                        return self.terms[int(differs.argmax())]
        return None

    def _built_on(self, data: pd.DataFrame, checked: bool = True) -> Array:
        columns = {}
        for name, levels in self.levels.items():
            values = frames.column(data, name)
            if levels is None:
                columns[name] = frames.numbers(values)
            else:
                columns[name] = pd.Categorical.from_codes(frames.level_codes(values, levels), levels)
        matrix = materialise(self.spec, columns, data.index, checked)[0]
        return matrix[:, matrix.shape[1] - len(self.names) :]

    def reference_levels(self) -> dict[str, Any]:
        """The level of each factor that the coefficients are compared with."""
        references = {}
        for factor, (_, state) in self.spec.encoder_state.items():
            levels = state.get("categories", [])
            absent = [level for level in levels if not any(f"{factor}[T.{level}]" in name for name in self.names)]
            if len(absent) == 1 and len(levels) > 1:
                references[factor] = absent[0]
        return references


@dataclass(frozen=True, eq=False, repr=False)
class LinearPredictor(DataDependent):
    """The design times the coefficients, which are this node's children."""

    design: Design

    def on(self, data: pd.DataFrame) -> Expression:
        return Dot(children=(Constant(self.design.on(data), "X"), self.children[0]))

    def columns(self) -> list[str]:
        return list(self.design.levels)

    def written_out(self) -> str:
        coefficients = [child.name for child in self.children[0].children if isinstance(child, Parameter)]
        return " + ".join(
            f"β[{coefficient}]" + f"·{column}" * (column != "Intercept")
            for coefficient, column in zip(coefficients, self.design.names, strict=True)
        )


def build_design(parsed: Parsed, data: pd.DataFrame) -> Design:
    columns: dict[str, Any] = {}
    for name in parsed.predictors:
        values = frames.column(data, name)
        only_coded = all(parsed.coded.get(factor) == name for factor, used in parsed.columns.items() if name in used)
        if values.dtype == object:
            values = values.infer_objects()
        if only_coded or isinstance(values.dtype, pd.CategoricalDtype):
            columns[name] = frames.factor(values)
        elif values.dtype.kind in "biufc" or frames.is_temporal(values):
            columns[name] = frames.numbers(values)
        else:
            frames.reject_stray_words(values)
            columns[name] = frames.factor(values)
    levels = {name: getattr(values, "categories", None) for name, values in columns.items()}
    _check_size(parsed, columns, len(data))
    spec, terms = ModelSpec(formula=parsed.terms), [str(term) if term.degree else "Intercept" for term in parsed.terms]
    if terms and all(str(term) == "1" or _is_a_number_column(term, columns) for term in parsed.terms):
        names, matrix = (
            terms,
            _side_by_side([columns[str(term)] if term.degree else 1.0 for term in parsed.terms], len(data)),
        )
    else:
        matrix, spec = materialise(spec, columns, data.index)
        terms = [str(row.term) if row.term.degree else "Intercept" for row in spec.structure for _ in row.columns]
        names = list(spec.column_names)
    first = int(parsed.has_baseline)  # The intercept is then among the baselines.
    return Design(spec, levels, names[first:], terms[first:], data, matrix[:, first:])


def _is_a_number_column(term: Term, columns: dict[str, Any]) -> bool:
    is_plain = len(term.factors) == 1 and term.factors[0].eval_method.value == "lookup"
    return is_plain and isinstance(columns.get(str(term)), np.ndarray)


def _side_by_side(columns: list[Any], rows: int) -> Array:
    """A design that needs no coding. A lone intercept takes no memory."""
    if len(columns) == 1:
        return np.broadcast_to(np.reshape(columns[0], (-1, 1)), (rows, 1))
    matrix = np.empty((rows, len(columns)), order="F")
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix


def _check_size(parsed: Parsed, columns: dict[str, Any], rows: int) -> None:
    def width(factor: str) -> int:
        name = parsed.coded.get(factor, factor)
        is_factor = factor in parsed.coded or isinstance(columns.get(name), pd.Categorical)
        return len(pd.unique(columns[name])) if is_factor else 1

    widths = {str(term): prod(width(factor.expr) for factor in term.factors) for term in parsed.terms}
    total = sum(widths.values())
    if total > MOST_COLUMNS or total * rows > MOST_CELLS:
        widest = max(widths, key=widths.__getitem__)
        raise ModelError(
            f"The design would have about {total:,} columns ({widths[widest]:,} for {widest!r}) on {rows:,} rows. "
            f"The limits are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. "
            "Put a factor with many levels in strata()."
        )


def materialise(
    spec: ModelSpec, columns: dict[str, Any], index: pd.Index, checked: bool = True
) -> tuple[Array, ModelSpec]:
    """Run formulaic on checked columns, and turn whatever goes wrong into a named error."""
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(index)), copy=False)
    # A frame costs more to set up than an array, but keeps each column contiguous, which long data repay.
    output = "pandas" if len(index) > 10_000 else "numpy"
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            result = spec.update(output=output, na_action="ignore").get_model_matrix(frame, context={})
            matrix = np.asarray(result, dtype=float, order="F")
    except DataMismatchWarning as mismatch:
        raise DataError(f"A factor has a level that the model has not seen. {str(mismatch).split('. ')[0]}.") from None
    except Exception as error:  # A formula's transforms are arbitrary code, so anything may be raised.
        raise ModelError(f"Cannot build the formula's terms: {error}") from None
    if checked and not np.isfinite(matrix.sum()):
        for name, values in zip(result.model_spec.column_names, matrix.T, strict=True):
            if not np.isfinite(values).all():
                where = frames.count_and_place(~np.isfinite(values), index, "undefined or infinite")
                raise DataError(f"The term {name!r} has {where}. Drop those rows, or choose another transform.")
    return matrix, result.model_spec
