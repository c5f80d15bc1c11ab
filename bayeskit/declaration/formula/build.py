"""A declaration from a formula."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.distributions.base import Distribution, Family
from bayeskit.declaration.expressions import Column, apply, as_expression
from bayeskit.declaration.formula.bars import Bar
from bayeskit.declaration.formula.design import Design, build_design
from bayeskit.declaration.formula.families import INVERSE_LINKS, family_and_link, ratio_noun
from bayeskit.declaration.formula.parsing import Parsed, parse
from bayeskit.declaration.formula.parts import Part
from bayeskit.declaration.formula.priors import default_priors
from bayeskit.declaration.formula.rows import outcome_labels, usable_rows, with_event, with_levels, with_outcome
from bayeskit.declaration.model import Declaration, Origin, declare
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.parameters import MOST_COLUMNS, Parameter, ordered
from bayeskit.errors import DataWarning, ModelError, NotApplicableError, listing, suggestion, warn
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames

COLUMN_OPTIONS = ("trials", "offset", "weights", "event", "entry", "cluster", "time")


@dataclass(frozen=True)
class Formula:
    """A formula and its options, ready to be declared on any data.

    `columns` holds the options that name one. `others` gives a formula or a number for the family's other parameters.
    """

    text: str
    family: str | type[Distribution]
    link: str | None
    columns: dict[str, str]
    others: dict[str, Any]
    missing: str
    levels: Mapping[str, Any]
    correlation: str | None = None

    def declare(self, source: frames.Data) -> Declaration:
        family, link = family_and_link(self.family, self.link)
        self._check_options(family)
        parsed, formulas, data, cautions = self._read(source, family)
        _check_terms(family, link, parsed)
        outcome, design = parsed.outcome.expr, build_design(parsed, data)
        labels = outcome_labels(data[outcome], family)
        suffixes = [f"[{label}]" for label in labels[1:]] if labels and family.outcome == "categories" else [""]
        bars = _bar_designs(parsed, data, design)
        parts = [Part.of(design, bars, suffix=suffix, has_baseline=parsed.has_baseline) for suffix in suffixes]
        parts += [Part.of(build_design(own, data), _bar_designs(own, data), extra) for extra, own in formulas.items()]
        parameters = _parameters(parsed, parts, self._own_parameters(family, labels))
        columns = {option: Column(name) for option, name in self.columns.items()}
        observation = Observation(
            self._distribution(family, link, parts, parameters),
            Column(outcome),
            columns.get("weights"),
            labels,
            event=columns.get("event"),
            least=columns.get("entry"),
        ).clustered(columns.get("cluster"), self.correlation, columns.get("time"))
        if observation.least is not None and observation.distribution.support.whole:
            observation = replace(observation, least=observation.least + 1)
        declaration = declare(data, {outcome: observation}, parameters)
        sort = "mixed model" if declaration.effects else "regression"
        title = f"{family.name[0].upper()}{family.name[1:].replace('_', ' ')} {sort} with {link} link"
        cautions += _cautions(family, parsed, design, labels)
        if family.allows_trials:
            _check_shares(declaration.observed[outcome].outcomes, self.columns)
        notes = dict.fromkeys(note for part in parts for note in _design_notes(part.design, declaration))
        heading, slopes = f"{title}: {' '.join(self.text.split())}", _slopes(parts, ratio_noun(family, link))
        if declaration.has_distribution:
            parameters = default_priors(declaration, family, link, parts, self.columns.get("offset"))
            declaration = replace(declaration, parameters=parameters)
        origin = Origin(heading, tuple(cautions), tuple(notes), self.declare, slopes, _labels(design))
        return replace(declaration, origin=origin)

    def _check_options(self, family: Family) -> None:
        for option, name in self.columns.items():
            if not isinstance(name, str):
                raise ModelError(f"{option}= must be the name of a column. Add the values to the data as one.")
        for name, value in self.others.items():
            if name not in family.extras:
                known = [*family.extras, *COLUMN_OPTIONS, "link", "priors", "missing", "quadrature", "levels"]
                known.append("correlation")
                raise ModelError(
                    f"The {family.name} family has no parameter or option {name!r}. {suggestion(name, known)}"
                )
            if not (isinstance(value, Real) or (isinstance(value, str) and value.lstrip().startswith("~"))):
                raise ModelError(f"{name}= must be a number, or a formula such as '~ group', not {value!r}.")
            allowed = family.extras[name].range
            if isinstance(value, Real) and not (np.isfinite(float(value)) and allowed.admits(np.array(value))):
                raise ModelError(f"{name}= must be {allowed.in_words()}, and finite, not {value}.")
        if family.needs_trials and "trials" not in self.columns:
            raise ModelError(
                f"The {family.name} family needs trials=, the column of totals. "
                "For outcomes of 0 and 1, use family='bernoulli'."
            )
        if "trials" in self.columns and not (family.needs_trials or family.allows_trials):
            raise ModelError(f"trials= belongs with family='binomial', not {family.name!r}.")
        if "offset" in self.columns and family.outcome == "categories":
            raise ModelError("offset= has no one meaning for several categories. Use bk.Categorical(logit_p=[...]).")

    def _read(self, source: frames.Data, family: Family) -> tuple[Parsed, dict[str, Parsed], pd.DataFrame, list[str]]:
        frame, reserved = frames.as_frame(source), list(self.columns.values())
        available = [name for name in frame.columns if isinstance(name, str)]
        parsed = parse(self.text, available, reserved, has_baseline=family.outcome in ("ordered", "hazard"))
        formulas = {
            name: parse(self.text.partition("~")[0] + value, available, reserved)
            for name, value in self.others.items()
            if isinstance(value, str)
        }
        if formulas and any(own.strata for own in (parsed, *formulas.values())):
            raise NotApplicableError(
                f"strata() cannot go with a formula for {listing(formulas)}. Use a factor instead."
            )
        # Simulated data hold a transformed outcome under its own name, beside the column that it came from.
        is_stored = parsed.outcome.expr in frame.columns
        outcome = [parsed.outcome.expr] if is_stored else parsed.columns[parsed.outcome.expr]
        predictors = [name for own in (parsed, *formulas.values()) for name in own.right_hand_columns]
        if parsed.outcome.expr in predictors:
            raise ModelError(f"{parsed.outcome.expr!r} is on both sides of the formula. Remove it from the right.")
        names = list(dict.fromkeys([*outcome, *predictors, *parsed.strata, *reserved]))
        data, notes = usable_rows(frames.match_case(frame, names), names, self.columns.get("weights"), self.missing)
        data = with_levels(data, self.levels)
        return parsed, formulas, with_event(with_outcome(data, parsed), self.columns.get("event")), notes

    def _own_parameters(self, family: Family, labels: tuple[Any, ...] | None) -> list[Parameter]:
        if labels and family.outcome == "ordered":
            return [ordered("cut", min(len(labels) - 1, MOST_COLUMNS))]
        return [Parameter(name, extra.range) for name, extra in family.extras.items() if name not in self.others]

    def _distribution(
        self, family: Family, link: str, parts: list[Part], parameters: dict[str, Parameter]
    ) -> Distribution:
        if family.outcome == "categories":
            return family.build([as_expression(0.0), *(part.predictor() for part in parts)])
        predictor = parts[0].predictor()
        if "offset" in self.columns:
            predictor += Column(self.columns["offset"])
        for parameter in parameters.values():
            if parameter.eliminated:
                predictor += parameter
        if family.outcome == "ordered":
            return family.build(predictor, parameters["cut"])
        others = {name: self.others[name] if name in self.others else parameters[name] for name in family.extras}
        others |= {part.extra: part.within(family.extras[part.extra].range) for part in parts if part.extra}
        if "trials" in self.columns:
            others["trials"] = Column(self.columns["trials"])
        inverse = INVERSE_LINKS[link]
        return family.build(predictor if inverse is None else apply(inverse, predictor), **others)


def _bar_designs(parsed: Parsed, data: pd.DataFrame, fixed: Design | None = None) -> list[tuple[Bar, Design]]:
    def is_same(own: Parsed) -> bool:
        return not parsed.has_baseline and list(own.terms) == list(parsed.terms)

    return [(bar, fixed if fixed and is_same(own) else build_design(own, data)) for bar, own in parsed.bars]


def _check_terms(family: Family, link: str, parsed: Parsed) -> None:
    if parsed.strata and link not in family.strata_links:
        raise NotApplicableError(
            f"Stratum effects cannot be eliminated from a {family.name} model with {link} link: strata() needs a "
            "logit, a Poisson log or a normal identity link, or a Cox model. Use a factor instead."
        )


def _check_shares(outcomes: Array, columns: Mapping[str, str]) -> None:
    """R takes a share with its trials as weights, which here would give a different answer."""
    if outcomes.max() <= 1 and (outcomes % 1).any() and (given := sorted({"trials", "weights"} & columns.keys())):
        warn(
            f"The outcome looks like a share, but {given[0]}= does not say how many trials a share is of. Give the "
            "number of successes as the outcome, with trials=.",
            DataWarning,
        )


def _cautions(family: Family, parsed: Parsed, design: Design, labels: tuple[Any, ...] | None) -> list[str]:
    outcome = parsed.outcome.expr
    numeric = [outcome, *(name for name, levels in design.levels.items() if levels is None)]
    timed = [name for name in numeric if frames.is_temporal(design.source[name])]
    cautions = [f"Dates and durations count in days, and dates from 1970: {listing(timed)}."] * bool(timed)
    if labels:
        wordings = {
            "binary": f"The event is {outcome} = {str(labels[1])!r}, against {str(labels[0])!r}.",
            "ordered": f"From lowest to highest, {outcome} is {listing(labels, 12)}.",
            "categories": f"Log odds are against {outcome} = {str(labels[0])!r}.",
        }
        cautions.append(wordings[family.outcome])
    for term in map(str, parsed.terms):
        if term != "1" and term not in design.terms:
            cautions.append(f"{term!r} is not estimable and has no coefficient: a factor in it has only one level.")
    return cautions


def _parameters(parsed: Parsed, parts: list[Part], own: list[Parameter]) -> dict[str, Parameter]:
    coefficients = [coefficient for part in parts for coefficient in part.coefficients]
    parameters = {coefficient.name: coefficient for coefficient in coefficients}
    if len(parameters) < len(coefficients):
        name = next(each.name for each in coefficients if parameters[each.name] is not each)
        raise ModelError(f"Two coefficients would have the same name. Rename the column {name!r}.")
    for parameter in (each for part in parts for term in part.random for each in (*term.sds, *term.correlations)):
        if parameters.setdefault(parameter.name, parameter) is not parameter:
            raise ModelError(
                f"Two parameters would be named {parameter.name!r}. Each effect may vary by a group only once: "
                "(x | g) has an intercept too, and (0 + x | g) has none."
            )
    for parameter in own:
        name = parameter.name
        if name == parsed.outcome.expr or any(name == coefficient.term for coefficient in coefficients):
            raise ModelError(
                f"The column {name!r} has the name of the family's own parameter. "
                f"Rename it, for example with data.rename(columns={{{name!r}: '{name}_'}})."
            )
        parameters[name] = parameter
    if not (parameters or parsed.has_baseline):
        raise ModelError("The formula leaves nothing to estimate. Add a term.")
    if parsed.strata:
        name = f"strata({', '.join(parsed.strata)})"
        by = parsed.strata[0] if len(parsed.strata) == 1 else parsed.strata
        parameters[name] = Parameter(name, by=by, eliminated=True)
    return parameters


def _slopes(parts: list[Part], noun: str) -> dict[str, str]:
    """Without an intercept or a baseline, a factor's coefficients are levels and not contrasts."""
    return {
        coefficient.name: "" if part.extra or not noun else f"ratio of {noun}s" if ":" in term else noun
        for part in parts
        if part.has_baseline or "Intercept" in part.design.terms
        for coefficient, term in zip(part.coefficients, part.design.terms, strict=True)
        if term != "Intercept"
    }


def _labels(design: Design) -> dict[str, str]:
    references = design.reference_levels()
    return {
        name: f"{term}: {name[len(term) + 3 : -1]} against {references[term]}"
        for name, term in zip(design.names, design.terms, strict=True)
        if term in references and name.startswith(f"{term}[T.")
    }


def _design_notes(design: Design, declaration: Declaration) -> list[str]:
    references = [f"{factor} = {str(level)!r}" for factor, level in design.reference_levels().items()]
    notes = [f"Reference levels: {', '.join(references)}."] if references else []
    for name, levels in design.levels.items():
        declared = getattr(design.source[name].dtype, "categories", None)
        if declared is not None and levels is not None and len(declared) > len(levels):
            notes.append(f"No row has {name} = {listing(declared.difference(levels))}, so it has no coefficient.")
    if "Intercept" in design.names and len(design.names) > 1 and declaration.has_distribution:
        notes.append("x̄·β is the other terms' contribution at the columns' means.")
    return notes
