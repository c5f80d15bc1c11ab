"""Weakly informative default priors, scaled to the data and the link."""

from dataclasses import replace

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, plain
from bayeskit.declaration.distributions.normal import HalfNormal, Normal
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.declaration.expressions import Constant, Dot, Expression, Stack
from bayeskit.declaration.formula.design import Design
from bayeskit.declaration.formula.families import INVERSE_LINKS
from bayeskit.declaration.formula.parts import Part
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import Range
from bayeskit.errors import DataError
from bayeskit.numerics.arrays import Array, spans
from bayeskit.tables import frames

# A prior SD lets one SD of a column move the predictor by this many SDs of the linked outcome.
WIDTH = 2.5
# The least SD that is assumed on a link's scale, since binary outcomes and rare counts show little.
LEAST_SPREAD = {"logit": 1.0, "probit": 0.6, "cloglog": 0.8, "log": 0.5}


def default_priors(
    declaration: Declaration, family: Family, link: str, parts: list[Part], offset: str | None
) -> dict[str, Parameter]:
    """The parameters, each with its default prior."""
    (observed,) = declaration.observed.values()
    weights, parameters = observed.weights, declaration.parameters
    offsets = np.zeros(1) if offset is None else frames.numbers(frames.column(declaration.data, offset))
    centre, spread = -float(_moments(offsets, weights)[0]), 1.0
    if family.outcome in ("number", "binary"):
        centre, spread = _linked_outcome(observed, family, link, offsets, weights)
    priors: dict[str, Distribution] = {}
    for name, extra in family.extras.items():
        scale = spread if extra.is_linked else _moments(observed.outcomes, weights)[1] or spread
        if extra.prior is not None:
            priors[name] = extra.prior(_two_digits(WIDTH * scale))
        elif extra.range.is_bounded:
            priors[name] = Uniform(extra.range.lower, extra.range.upper)
    for part in parts:
        if part.extra is None:
            has_baseline = part.has_baseline or "Intercept" in part.design.names
            # Without a baseline, the coefficients must also reach the outcome's level.
            reach = WIDTH * (spread if has_baseline else float(np.hypot(spread, centre)))
            priors |= _coefficient_priors(part, weights, centre, reach, reach) | _sd_priors(
                part, weights, WIDTH * spread
            )
        elif part.extra in priors:
            level = _typical_level(priors[part.extra], family.extras[part.extra].range)
            reach = WIDTH / 2 if "Intercept" in part.design.names else float(np.hypot(WIDTH, level))
            priors |= _coefficient_priors(part, weights, level, WIDTH, reach) | _sd_priors(part, weights, WIDTH / 2)
    if family.outcome == "ordered":
        shares = np.cumsum(np.bincount(observed.outcomes.astype(int), weights))
        cuts = Constant((np.log(shares[:-1] / (shares[-1] - shares[:-1])) - centre).round(1) + 0.0)
        shift = _shift(parts[0].coefficients, _moments(parts[0].design.matrix, weights)[0])
        priors["cut"] = Normal(cuts if shift is None else cuts + shift, WIDTH)
    return {
        name: replace(parameter, prior=priors[name], prior_is_default=True) if name in priors else parameter
        for name, parameter in parameters.items()
    }


def _coefficient_priors(
    part: Part, weights: Array | None, centre: float, level_reach: float, reach: float
) -> dict[str, Distribution]:
    means, spreads = _column_scales(part.design, weights)
    priors: dict[str, Distribution] = {
        coefficient.name: Normal(0.0, _two_digits(reach / scale))
        for coefficient, scale in zip(part.coefficients, spreads, strict=True)
    }
    if part.design.names[:1] == ["Intercept"]:
        # The prior is on the predictor at the columns' means. An independent one on the intercept itself
        # would have to be absurdly wide when a column, such as a year, lies far from zero.
        shift = _shift(part.coefficients[1:], means[1:])
        priors[part.coefficients[0].name] = Normal(
            centre if shift is None else centre - shift, _two_digits(level_reach)
        )
    return priors


def _sd_priors(part: Part, weights: Array | None, reach: float) -> dict[str, Distribution]:
    priors: dict[str, Distribution] = {}
    for term in part.random:
        means, spreads = _column_scales(term.design, weights)
        scales = reach / np.where(spreads > 0, spreads, 1.0)
        if term.design.names[0] == "Intercept" and term.correlations:
            # An intercept is read where the columns are zero, and slopes that vary spread it out on the way there.
            scales[0] = np.linalg.norm(scales * means)
        priors |= {sd.name: HalfNormal(_two_digits(scale)) for sd, scale in zip(term.sds, scales, strict=True)}
    return priors


def _shift(slopes: list[Parameter], means: Array) -> Expression | None:
    return Dot(children=(Constant(means, "x̄"), Stack(children=tuple(slopes)))) if slopes else None


def _typical_level(prior: Distribution, within: Range) -> float:
    """Roughly the median of a prior, on the unbounded scale."""
    draws = prior.draw(np.random.default_rng(0), 2001, *map(plain, prior.arguments.values()))
    return round(float(within.unconstrain(np.median(draws))), 1) + 0.0


def _two_digits(value: float | Array) -> float:
    return float(f"{value:.2g}")


def _moments(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weighted mean and SD of a vector, or of each column of a matrix. One value stands for every row."""
    weights = None if len(values) == 1 else weights
    total = len(values) if weights is None else weights.sum()
    mean = (values.sum(axis=0) if weights is None else weights @ values) / total
    squares = np.zeros(mean.shape)
    for rows in spans(len(values), 65_536 // values[0].size) if values.size else ():
        deviations = values[rows] - mean
        squares += np.einsum(
            "i...,i...->...", deviations, deviations if weights is None else (deviations.T * weights[rows]).T
        )
    return mean, np.sqrt(squares / total)


def _column_scales(design: Design, weights: Array | None) -> tuple[Array, Array]:
    means, spreads, first = (
        np.ones(len(design.names)),
        np.zeros(len(design.names)),
        int("Intercept" in design.terms[:1]),
    )
    means[first:], spreads[first:] = _moments(design.matrix[:, first:], weights)
    # An indicator is scaled as if it were balanced, so that a rare level gets the same prior as a common one.
    is_indicator = np.isclose(spreads**2, means * (1 - means), rtol=1e-9, atol=0)
    is_constant = spreads <= 1e-13 * np.abs(means)
    return means, np.where(is_indicator, 0.5, np.where(is_constant, np.abs(means), spreads))


def _linked_outcome(
    observed: Observed, family: Family, link: str, offsets: Array, weights: Array | None
) -> tuple[float, float]:
    """The outcome's centre and SD on the scale of the link, less the offset."""
    distribution, inverse = observed.distribution, INVERSE_LINKS[link]
    to_link = (inverse and OPERATIONS[inverse].link) or (lambda mean: mean)
    y, trials = observed.outcomes, observed.known.get("n", np.ones(1))
    # Half an event keeps a count of none, or of all, finite on the link's scale.
    half = 0.5 * (distribution.support.whole and link != "identity" and family.typical is None)
    y = y if family.typical is None else family.typical(y)
    extra_trials = 2 * half * distribution.domains[str(distribution.location)].is_bounded
    total, all_trials = (
        observed.count * np.average(each, weights=None if len(each) == 1 else weights) for each in (y, trials)
    )
    overall = (total + half) / (all_trials + extra_trials)
    with np.errstate(all="ignore"):
        linked = to_link((y + half) / (trials + extra_trials) if half or "n" in observed.known else y)
        linked = linked - offsets if offsets.any() else linked
        typical_offset = _moments(offsets, weights)[0]
        if link == "log":
            typical_offset += np.log(_moments(np.exp(offsets - typical_offset), weights)[0])
        centre = float(to_link(overall) - typical_offset)
    if not np.isfinite(centre):
        raise DataError(
            f"The outcome {observed.name!r} has mean {overall:g}, which the {link} link cannot reach with these "
            "offsets. Choose another link, or check that the offset is on the link's scale."
        )
    linked = linked if np.isfinite(linked.sum()) else np.where(np.isfinite(linked), linked, centre)
    spread = max(float(_moments(linked, weights)[1]), LEAST_SPREAD.get(link, 0))
    if spread <= 1e-13 * abs(centre):
        spread = abs(centre) or 1.0
    return round(centre, 1 - int(np.floor(np.log10(spread)))) + 0.0, spread
