"""The sufficient statistics of a model, read off its log density by the factorisation theorem."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import sympy

from bayeskit.declaration import symbolic
from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.categorical import Categories, Softmax
from bayeskit.declaration.distributions.law import Constraint
from bayeskit.declaration.distributions.multivariate_normal import Multinormal
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.nodes import Call, Node, Predictor, leaves
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.sufficiency import is_scalar, row_arrays
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.distinct import row_codes
from bayeskit.results.sufficient import Sufficient

type Statistics = Iterator[tuple[str, float]]


class IrreducibleError(Exception):
    """The outcomes cannot be parted from the parameters."""


def sufficient(problem: Problem) -> Sufficient:
    if problem.declaration.effects:
        raise NotApplicableError("Sufficient statistics are found only for a model without random effects.")
    found = Sufficient()
    for name, observed in problem.declaration.observed.items():
        terms = [term for term in problem.rowwise if term.name == name and term.rows is not None]
        if problem.declaration.is_cox:
            found.notes.append(f"Of {name!r}, only the order of the events and who was at risk at each count.")
            continue
        try:
            with np.errstate(all="ignore"):
                statistics = dict(_of_observation(problem, observed, terms))
        except IrreducibleError:
            found.notes.append(
                f"{name!r}: no short summary was found, so its {observed.rows:,} rows are used, though not their order."
            )
            continue
        found |= statistics
        found.notes.append(f"{name!r}: {observed.count:,.10g} rows come down to {len(statistics):,} numbers.")
    return found


def _of_observation(problem: Problem, observed: Observed, terms: list[Term]) -> Statistics:
    name, distribution, weights = observed.name, observed.distribution, observed.frequencies
    is_one_sample = all(
        is_scalar(node) for term in terms for node in term.arguments.values() if not isinstance(node, np.ndarray)
    )
    yield f"count({name})", observed.count
    if issubclass(terms[0].distribution, Softmax):
        labels = problem.declaration.observations[name].responses() or {}
        for label, logit, counts in zip(
            labels, own("logit_p", terms[0].arguments), own("n", terms[0].known), strict=True
        ):
            if isinstance(logit, Call):
                raise IrreducibleError
            if isinstance(logit, Predictor):
                yield from (
                    (f"sum({name} = {label}) for {column}", total)
                    for column, total in _by_column(problem, logit, counts * weights)
                )
    elif isinstance(distribution, Categories):
        if any(
            len(column) > 1 for argument in distribution.arguments.values() for column in _varying(problem, argument)
        ):
            raise IrreducibleError
        y = observed.outcomes
        counts = weights @ y if y.ndim > 1 else np.bincount(y.astype(int), weights, distribution.count)
        labels = problem.declaration.observations[name].responses() or {}
        yield from ((f"count({name} = {label})", float(count)) for label, count in zip(labels, counts, strict=True))
    elif issubclass(terms[0].distribution, Multinormal):
        if not is_one_sample:
            raise IrreducibleError
        columns = dict(zip(problem.declaration.observations[name].responses() or {}, observed.outcomes.T, strict=True))
        names = {label: label if isinstance(label, str) else f"{name}[{label}]" for label in columns}
        yield from ((f"sum({names[label]})", float(weights @ column)) for label, column in columns.items())
        for first, second in combinations_with_replacement(columns, 2):
            yield f"sum({names[first]}*{names[second]})", float(weights @ (columns[first] * columns[second]))
    else:
        for edge, word, extreme in zip(distribution.edges, ("min", "max"), (np.min, np.max), strict=True):
            if edge and edge not in observed.known:
                if not is_scalar(terms[0].arguments[edge]):
                    raise IrreducibleError
                yield f"{word}({name})", float(extreme(observed.outcomes[weights > 0]))
        if any(term.distribution is Constraint for term in terms) and not any(distribution.edges):
            raise IrreducibleError
        for term in (term for term in terms if term.distribution is not Constraint):
            yield from _of_term(problem, term, is_part=len(term.y) < observed.rows)


def _varying(problem: Problem, argument: Node) -> list[Node]:
    return list(leaves(problem.lowered(Target("", argument))))


def _of_term(problem: Problem, term: Term, is_part: bool) -> Statistics:
    """Each product of the log density is a statistic times a function of the parameters."""
    kernel, predictors, data = kernel_of(term.log_density())
    by_symbol = dict(zip(kernel.symbols["predictor"], predictors, strict=True))
    arrays = dict(zip(kernel.symbols["data"], data, strict=True))
    words = {id(values): word for word, values in term.known.items()} | {id(term.y): term.name}
    # A truncation's ends are part of the design, but where a row was censored is an outcome.
    is_truncation = term.distribution.title().startswith("truncated")
    ends = [values for word, values in term.known.items() if word.endswith(" end") and not is_truncation]
    random = [term.y, *ends]
    words |= {
        id(values): term.name
        for word, values in term.known.items()
        if word.endswith(" end") and np.array_equal(values, term.y)
    }
    outcomes = {symbol for symbol, values in arrays.items() if any(values is each for each in random)}
    changing = outcomes | {symbol for symbol, values in arrays.items() if len(values) > 1}
    where = f" | {'censored' if ends else 'seen' if term.peers is not None else term.distribution.title()}" * is_part
    varying = kernel.varying.replace(symbolic.Xlogy, lambda x, y: x * sympy.log(y))
    for product in sympy.Add.make_args(sympy.expand(varying)):
        fixed, factor = product.as_independent(*by_symbol, as_Add=False)
        statistic = fixed.as_independent(*changing, as_Add=False)[1] if changing else sympy.S.One
        if factor.free_symbols & outcomes:
            raise IrreducibleError
        if not (is_part or statistic.free_symbols & outcomes):
            continue
        values = symbolic.generated(list(arrays), statistic)(*data) * term.weights
        text = str(statistic.subs({symbol: sympy.Symbol(words.get(id(arrays[symbol]), "x")) for symbol in changing}))
        by_row = [symbol for symbol in factor.free_symbols if symbol in changing or len(by_symbol.get(symbol, [0])) > 1]
        if not by_row:
            yield f"sum({text}{where})", float(values.sum())
        elif len(by_row) == 1 and by_row[0] in by_symbol and not (factor / by_row[0]).has(by_row[0]):
            predictor = by_symbol[by_row[0]]
            if len(predictor.offset) > 1 and factor != by_row[0]:
                yield f"sum({text}*offset{where})", float(values @ predictor.offset)
            # A rate that is the reciprocal of a modelled mean has the design with its sign reversed.
            sign = -1.0 if len(predictor.columns) and (predictor.matrix[:, 0] == -1).all() else 1.0
            yield from (
                (f"sum({text}{where}) for {column}", total)
                for column, total in _by_column(problem, predictor, sign * values)
            )
        else:
            codes = row_codes(row_arrays([by_symbol.get(symbol, arrays.get(symbol)) for symbol in by_row]))
            if codes.max() + 1 > len(codes) / 2:
                raise IrreducibleError
            firsts = term.rows[np.unique(codes, return_index=True)[1]]  # type: ignore[index]
            totals = zip(firsts.tolist(), np.bincount(codes, values).tolist(), strict=True)
            yield from ((f"sum({text}{where}) for rows like row {first}", total) for first, total in totals)


def _by_column(problem: Problem, predictor: Predictor, values: Array) -> Statistics:
    totals = pd.Series(
        values @ np.broadcast_to(predictor.matrix, (len(values), len(predictor.columns))), predictor.columns
    )
    if predictor.level is not None:
        totals = pd.concat([totals, pd.Series(values * predictor.level_weight).groupby(predictor.level).sum()])
    return ((problem.layout.name_at(position), total) for position, total in totals.items())
