"""A declaration written out for reading."""

import textwrap

from bayeskit.declaration.distributions.mean_zero import MeanZero
from bayeskit.declaration.expressions import Column, DataDependent, walk
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import listing


def title(declaration: Declaration) -> str:
    if declaration.origin:
        return declaration.origin.heading
    return "Estimating equations" if declaration.is_equations else f"Model of {', '.join(declaration.observations)}"


def describe(declaration: Declaration) -> str:
    origin = declaration.origin
    heading = title(declaration) if origin or declaration.is_equations else "Model"
    sections = {
        heading: _observations(declaration),
        "Parameters" + " and priors" * declaration.has_distribution: _parameters(declaration),
        "Derived": [f"{name} = {expression}" for name, expression in declaration.derived.items()],
        "Data": [*rows_used(declaration), *declaration.cautions, *(origin.notes if origin else ())],
    }
    return "\n\n".join(
        "\n".join(
            [
                heading,
                *(
                    textwrap.fill(
                        line,
                        100,
                        initial_indent="  ",
                        subsequent_indent="      ",
                        break_on_hyphens=False,
                        break_long_words=False,
                    )
                    for line in lines
                ),
            ]
        )
        for heading, lines in sections.items()
        if lines
    )


def _observations(declaration: Declaration) -> list[str]:
    lines = []
    for name, observation in declaration.observations.items():
        stated = observation.distribution
        lines += stated.lines() if isinstance(stated, MeanZero) else [f"{name} ~ {stated}"]
        parts = walk(*observation.expressions())
        named = {part.symbol: part.written_out() for part in parts if isinstance(part, DataDependent)}
        lines += [f"{symbol} = {meaning}" for symbol, meaning in named.items() if symbol != meaning]
    for effect in declaration.effects:
        components = effect.components
        names = [f"u[{each}]" if declaration.origin else str(each) for each in components]
        arguments = {"mu": [each.mean for each in components], "sigma": [each.sd for each in components]}
        arguments |= {"corr": list(components[0].correlations)} if len(components) > 1 else {}
        law = ", ".join(f"{key}={own if len(own) > 1 else own[0]}" for key, own in arguments.items())
        lines.append(f"{', '.join(names)} ~ {'Mv' * (len(components) > 1)}Normal({law}), for each {effect.groups.name}")
    return lines


def _parameters(declaration: Declaration) -> list[str]:
    width = min(30, max(map(len, declaration.parameters), default=0))
    return [
        f"{name:<{width}} {_parameter(parameter, declaration.has_distribution)}"
        for name, parameter in declaration.parameters.items()
    ]


def _parameter(parameter: Parameter, takes_prior: bool) -> str:
    if parameter.eliminated:
        return f"  one effect for each of {parameter.length:,} strata, eliminated"
    text = f"~ {parameter.prior}" if parameter.prior else f"∈ {parameter.domain}, no prior"
    text = text if takes_prior else f"∈ {parameter.domain}"
    if parameter.by is not None:
        assert parameter.labels is not None
        text += f", for each {parameter.by}: {listing(parameter.labels, 5)}"
    elif parameter.size is not None:
        order = "increasing " * (parameter.structure == "ordered")
        text += f", {parameter.size:,} {order}value{'s' * (parameter.size > 1)}"
    return text + "  (default)" * parameter.prior_is_default


def rows_used(declaration: Declaration) -> list[str]:
    lines = []
    for name, observed in declaration.observed.items():
        written = declaration.observations[name]
        text = f"{observed.rows:,} row{'s' * (observed.rows != 1)}"
        if observed.y is None:
            text += ", not yet collected"
        elif written.values is None:
            text += f", at least {written.lower}" * (written.lower is not None)
            text += f", at most {written.upper}" * (written.upper is not None)
        elif observed.is_scalar:
            text = f"observed {written.values}"
        elif not (isinstance(written.values, Column) and written.values.name == name):
            text += f", observed {written.values}"
        if observed.weights is not None:
            text += f", standing for {observed.count:,.10g} by the weights {written.weights}"
        if observed.censoring is not None:
            text += f", {observed.censoring.rows.sum():,} censored"
        for word, end in (("from", written.least), ("up to", written.most)):
            text += f", recorded only {word} {end}" * (end is not None)
        if observed.clusters is not None:
            text += f", in {len(observed.clusters.categories):,} clusters"
        if written.correlation:
            text += f", with an {written.correlation} working correlation"
            order = "the order of the rows" if written.time is None else written.time
            text += f" along {order}" * (written.correlation == "ar1")
        lines.append(f"{name}: {text}")
    return lines + [f"{name}: {count:,} levels" for name, count in declaration.group_counts.items()]
