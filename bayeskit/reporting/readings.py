"""The evidence on each target, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bayeskit.reporting.text import digits_for, number, strength
from bayeskit.results.comparison import Meaning, Row

# Royall's benchmarks for a likelihood ratio.
STRENGTHS = ((32, "very strong"), (16, "strong"), (8, "moderate"))


@dataclass(frozen=True)
class Reading:
    title: str
    words: str


def title_of(meaning: Meaning) -> str:
    return (meaning.label or meaning.target) + f" ({'log ' * meaning.is_logarithm}{meaning.ratio})" * bool(
        meaning.ratio
    )


def readings(rows: list[Row], meanings: Sequence[Meaning]) -> list[Reading]:
    """Targets that have a value of no effect come first."""
    own: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        own.setdefault((row.target, row.method), []).append(row)
    ordered = sorted((e for e in meanings if (e.target, e.kind) in own), key=lambda each: math.isnan(each.null))
    return [Reading(title_of(each), _words(each, own[each.target, each.kind])) for each in ordered]


def _words(meaning: Meaning, pieces: list[Row]) -> str:
    first = pieces[0]
    digits = digits_for(first.estimate, first.lower, first.upper, least=3)
    if first.paradigm != "likelihood":
        limits = f"a {strength(first)} interval from {number(first.lower, digits)} to {number(first.upper, digits)}"
        source = "posterior's median" if first.paradigm == "bayesian" else f"{first.method} estimate"
        ending = "no interval" if math.isnan(first.lower) else limits
        return f"The {source} is {number(first.estimate, digits)}, with {ending}."
    sentences = [_best(first, digits), _against(meaning, first.estimate), _supported(pieces, digits), _belief(meaning)]
    return " ".join(filter(None, sentences))


def _best(row: Row, digits: int) -> str:
    if math.isnan(row.estimate):
        return "Many values are supported equally well."
    if math.isinf(row.estimate):
        return f"The {'higher' if row.estimate > 0 else 'lower'} the value, the better the data support it."
    return f"The data best support {number(row.estimate, digits)}."


def _supported(pieces: list[Row], digits: int) -> str:
    def stretch(row: Row) -> str:
        lower, upper = number(row.lower, digits), number(row.upper, digits)
        if math.isinf(row.lower):
            return "of any size" if math.isinf(row.upper) else f"up to {upper}"
        return f"from {lower} {'upwards' if math.isinf(row.upper) else f'to {upper}'}"

    return f"Values {', and '.join(map(stretch, pieces))} have at least 1/{pieces[0].k:g} of the best support."


def _against(meaning: Meaning, estimate: float) -> str:
    if math.isnan(meaning.null_log) or math.isnan(estimate):
        return ""
    null, side = f"{meaning.null:g}", "above" if estimate > meaning.null else "below"
    if meaning.null_log == -math.inf:
        return f"The data rule out {null}."
    ratio = math.exp(min(-meaning.null_log, 700))
    degree = next((word for least, word in STRENGTHS if ratio >= least), None)
    # Rounding down keeps a ratio just short of a benchmark from reading as on it.
    times = (
        "over 10,000" if ratio > 1e4 else f"{math.floor(ratio):,}" if ratio > 10 else f"{math.floor(ratio * 10) / 10}"
    )
    if degree:
        return f"That is {times} times the support for {null}: {degree} evidence for a value {side} {null}."
    return f"That is only {times} times the support for {null}: weak evidence, which does not show that it is {null}."


def _belief(meaning: Meaning) -> str:
    if math.isnan(meaning.above):
        return ""
    share = max(meaning.above, 1 - meaning.above)
    chance, side = "over 99%" if share > 0.99 else f"{share:.0%}", "above" if meaning.above > 0.5 else "below"
    return f"Given the priors, the probability that it is {side} {meaning.null:g} is {chance}."
