"""A declaration from a formula."""

from dataclasses import dataclass, replace

import pandas as pd

from bayeskit.declaration.distributions.base import Distribution, Family, Observation
from bayeskit.declaration.expressions import Column, Expression, Stack, apply, as_expression
from bayeskit.declaration.formula.design import Design, LinearPredictor, build_design
from bayeskit.declaration.formula.families import INVERSE_LINKS, family_and_link
from bayeskit.declaration.formula.parsing import Parsed, parse
from bayeskit.declaration.formula.priors import with_default_priors
from bayeskit.declaration.formula.rows import outcome_labels, usable_rows, with_outcome
from bayeskit.declaration.model import Declaration, Origin, declare
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import NONNEGATIVE
from bayeskit.errors import ModelError, NotApplicableError, listing
from bayeskit.tables import frames


@dataclass(frozen=True)
class Formula:
    """A formula and its options, ready to be declared on any data."""

    text: str
    family: str
    link: str | None
    trials: str | None
    offset: str | None
    weights: str | None
    missing: str

    def declare(self, source: frames.Data) -> Declaration:
        family, link = family_and_link(self.family, self.link)
        parsed, data, cautions = self._read(source)
        self._check_options(family, link, parsed)
        design = build_design(parsed, data)
        parameters = _parameters(family, parsed, design)
        outcome = parsed.outcome.expr
        labels = outcome_labels(data[outcome], family)
        weights = None if self.weights is None else Column(self.weights)
        distribution = self._distribution(family, link, design, parameters)
        declaration = declare(data, {outcome: Observation(distribution, Column(outcome), weights, labels)}, parameters)
        if labels:
            cautions.append(f"The event is {outcome} = {str(labels[1])!r}, against {str(labels[0])!r}.")
        for term in map(str, parsed.terms):
            if term != "1" and term not in design.terms:
                cautions.append(f"{term!r} is not estimable and has no coefficient: a factor in it has only one level.")
        title = f"{family.name.capitalize()} regression with {link} link: {' '.join(self.text.split())}"
        return replace(
            declaration,
            parameters=with_default_priors(declaration, family, link, design, self.offset),
            origin=Origin(title, tuple(cautions), tuple(_design_notes(design)), self.declare),
        )

    def _read(self, source: frames.Data) -> tuple[Parsed, pd.DataFrame, list[str]]:
        options = {"trials": self.trials, "offset": self.offset, "weights": self.weights}
        for option, name in options.items():
            if name is not None and not isinstance(name, str):
                raise ModelError(f"{option}= must be the name of a column. Add the values to the data as one.")
        reserved = [name for name in options.values() if name is not None]
        frame = frames.as_frame(source)
        parsed = parse(self.text, [name for name in frame.columns if isinstance(name, str)], reserved)
        # Simulated data hold a transformed outcome under its own name, beside the column that it came from.
        is_stored = parsed.outcome.expr in frame.columns
        outcome = [parsed.outcome.expr] if is_stored else parsed.columns[parsed.outcome.expr]
        names = list(dict.fromkeys([*outcome, *parsed.predictors, *parsed.strata, *reserved]))
        if frames.is_path(source):
            frame = frames.match_case(frame, names)
        data, notes = usable_rows(frame, names, self.weights, self.missing)
        return parsed, with_outcome(data, parsed), notes

    def _check_options(self, family: Family, link: str, parsed: Parsed) -> None:
        if family.needs_trials and self.trials is None:
            raise ModelError(
                f"The {family.name} family needs trials=, the column of totals. "
                "For outcomes of 0 and 1, use family='bernoulli'."
            )
        if self.trials is not None and not family.needs_trials:
            raise ModelError(f"trials= belongs with family='binomial', not {family.name!r}.")
        if parsed.strata and link not in family.strata_links:
            raise NotApplicableError(
                f"Stratum effects cannot be eliminated from a {family.name} model with {link} link: strata() needs a "
                "logit, a Poisson log or a normal identity link. Use a factor instead."
            )
        if parsed.outcome.expr in parsed.predictors:
            raise ModelError(f"{parsed.outcome.expr!r} is on both sides of the formula. Remove it from the right.")

    def _distribution(
        self, family: Family, link: str, design: Design, parameters: dict[str, Parameter]
    ) -> Distribution:
        coefficients = Stack(children=tuple(parameters[name] for name in design.names))
        predictor = LinearPredictor(design, children=(coefficients,)) if design.names else as_expression(0.0)
        if self.offset is not None:
            predictor += Column(self.offset)
        for parameter in parameters.values():
            if parameter.eliminated:
                predictor += parameter
        inverse = INVERSE_LINKS[link]
        others: dict[str, Expression] = {name: parameters[name] for name in family.extras}
        if self.trials is not None:
            others["trials"] = Column(self.trials)
        return family.build(predictor if inverse is None else apply(inverse, predictor), **others)


def _parameters(family: Family, parsed: Parsed, design: Design) -> dict[str, Parameter]:
    parameters = {name: Parameter(name, term=term) for name, term in zip(design.names, design.terms, strict=True)}
    if len(parameters) < len(design.names):
        raise ModelError("Two of the design's columns have the same name. Rename the column 'Intercept'.")
    for name in family.extras:
        if name in design.terms or name == parsed.outcome.expr:
            raise ModelError(
                f"The column {name!r} has the name of the {family.name} family's own parameter. "
                f"Rename it, for example with data.rename(columns={{{name!r}: '{name}_'}})."
            )
        parameters[name] = Parameter(name, NONNEGATIVE)
    if not parameters:
        raise ModelError("The formula leaves nothing to estimate. Add a term.")
    if parsed.strata:
        name = f"strata({', '.join(parsed.strata)})"
        by = parsed.strata[0] if len(parsed.strata) == 1 else parsed.strata
        parameters[name] = Parameter(name, by=by, eliminated=True)
    return parameters


def _design_notes(design: Design) -> list[str]:
    references = [f"{factor} = {str(level)!r}" for factor, level in design.reference_levels().items()]
    notes = [f"Reference levels: {', '.join(references)}."] if references else []
    for name, levels in design.levels.items():
        declared = getattr(design.source[name].dtype, "categories", None)
        if declared is not None and levels is not None and len(declared) > len(levels):
            notes.append(f"No row has {name} = {listing(declared.difference(levels))}, so it has no coefficient.")
    if "Intercept" in design.names and len(design.names) > 1:
        notes.append("x̄·β is the other terms' contribution at the columns' means.")
    return notes
