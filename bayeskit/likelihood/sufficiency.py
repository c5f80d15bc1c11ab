"""Reducing a term to fewer rows with exactly the same likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeskit.declaration.components import numbered, own
from bayeskit.declaration.distributions.multivariate_normal import Multinormal
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.distinct import fingerprint, row_codes
from bayeskit.numerics.whitening import weighted_gram

# Below this many rows, a reduction costs more than it saves.
WORTH_REDUCING = 1000


def without_repeats(term: Term, keys: Sequence[Array] = (), least: int = WORTH_REDUCING) -> Term:
    """Merge rows that are identical, in their `keys` too, by adding their weights, if a look at some finds many."""
    rows = len(term.y)
    if rows < least:
        return term
    columns = [*row_arrays([term.y, *term.arguments.values()]), *keys]
    # A group's rows usually lie together, and an even sample would take one from each.
    sampled = slice(WORTH_REDUCING) if keys else slice(None, None, max(rows // WORTH_REDUCING, 1))
    sample = fingerprint([column[sampled] for column in columns])
    if len(np.unique(sample)) > 0.7 * len(sample):
        return term
    codes = row_codes(columns)
    first = np.zeros(codes.max() + 1, dtype=int)
    first[codes] = np.arange(rows)
    if not all(np.array_equal(column, column[first][codes]) for column in columns):
        return term
    return replace(term.take(first), weights=np.bincount(codes, term.weights))


def row_arrays(trees: list[Node]) -> list[Array]:
    """All that varies from row to row in these trees."""
    arrays = []
    for leaf in nodes.leaves(*trees):
        parts = [leaf]
        if isinstance(leaf, Predictor):
            parts = [leaf.offset, *leaf.matrix.T, leaf.level, leaf.level_weight, *leaf.effects.values()]
        arrays += [part for part in parts if isinstance(part, np.ndarray) and len(part) > 1]
    return arrays


def normal_linear_mean(term: Term) -> Predictor | None:
    """The mean of a normal term, if it is linear in the parameters."""
    mean = term.arguments.get("mu")
    return mean if term.distribution is Normal and isinstance(mean, Predictor) else None


def is_scalar(node: Node) -> bool:
    return all(len(leaf) == 1 for leaf in nodes.leaves(node))


def rotated(term: Term) -> Term:
    """A normal linear term as one row for each coefficient, and one heavy row for the residuals.

    Rotating normal rows leaves their density as it is. The term's design must be well conditioned.
    """
    if issubclass(term.distribution, Multinormal):
        return _with_the_same_moments(term)
    mean = normal_linear_mean(term)
    if mean is None or mean.level is not None or not is_scalar(term.arguments["sigma"]):
        return term
    count, width = term.weights.sum(), len(mean.columns)
    if min(len(term.y), count) < max(WORTH_REDUCING, 2 * width):
        return term
    design, y = np.broadcast_to(mean.matrix, (len(term.y), width)), term.y - mean.offset
    values, vectors = np.linalg.eigh(weighted_gram(design, term.weights, design))
    seen = values > 1e-13 * values.max(initial=0.0)
    roots, vectors = np.sqrt(values[seen]), vectors[:, seen]
    effects = (term.weights * y) @ design @ vectors / roots
    residuals = y - design @ (vectors @ (effects / roots))
    freedom = count - len(roots)
    matrix = np.vstack([(vectors * roots).T, np.zeros(width)])
    return replace(
        term,
        y=np.append(effects, np.sqrt(term.weights @ residuals**2 / freedom)),
        arguments=term.arguments | {"mu": Predictor(np.zeros(1), mean.columns, matrix)},
        weights=np.append(np.ones(len(roots)), freedom),
    )


def rotated_in_place(term: Term) -> Term:
    """As `rotated`, for a design of any condition, and in the same coordinates."""
    mean = normal_linear_mean(term)
    if mean is None or mean.level is not None or len(term.y) < WORTH_REDUCING:
        return rotated(term)
    own = replace(mean, columns=np.arange(len(mean.columns)))
    coordinates = Coordinates([(own, term.weights)], len(own.columns), range(0))
    bound = replace(term, arguments=term.arguments | {"mu": coordinates.bind(own)})
    if (short := rotated(bound)) is bound:
        return term
    axes = coordinates.standard(np.eye(len(own.columns))).T[short.arguments["mu"].columns]
    back = Predictor(np.zeros(1), mean.columns, short.arguments["mu"].matrix @ axes)
    return replace(short, arguments=short.arguments | {"mu": back})


def _with_the_same_moments(term: Term) -> Term:
    """A sample from one multivariate normal as two rows for each component."""
    columns = own("y", term.arguments)
    shared = [node for name, node in term.arguments.items() if not name.startswith("y[")]
    if len(term.y) <= 2 * len(columns) or not all(map(is_scalar, shared)):
        return term
    values, shares = np.column_stack(columns), term.weights / term.weights.sum()
    mean = shares @ values
    root = np.linalg.qr((values - mean) * np.sqrt(shares * len(columns))[:, None], mode="r")
    points = np.vstack([mean + root, mean - root])
    weights = np.full(len(points), term.weights.sum() / len(points))
    return replace(term, y=points[:, 0], arguments=term.arguments | numbered("y", points.T), weights=weights, rows=None)
