"""Targets: the scalar quantities that users ask about, given by name, as expressions or as text."""

import ast
import keyword
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.expressions import Average, Expression, as_expression
from bayeskit.declaration.functions import UNARY
from bayeskit.declaration.model import Declaration
from bayeskit.errors import ModelError, NotApplicableError, listing, suggestion

LONGEST_TEXT = 2000
MOST_TARGETS = 1000
ARITHMETIC: dict[type, Callable[..., Expression]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


@dataclass(frozen=True, eq=False)
class Target:
    """A named scalar, with its expression resolved against the model's data."""

    name: str
    expression: Expression


def named(declaration: Declaration, name: str) -> Expression | None:
    """The parameter, derived quantity or element of either that has exactly this name."""
    for parameter in declaration.reported:
        if name == parameter.name:
            return parameter
        if name.startswith(f"{parameter.name}[") and name in parameter.element_names:
            return parameter[name[len(parameter.name) + 1 : -1]]
    return declaration.derived[name] if name in declaration.derived else declaration.derived_elements.get(name)


def all_names(declaration: Declaration) -> list[str]:
    parameters = [name for parameter in declaration.reported for name in parameter.element_names]
    return parameters + list(declaration.derived_elements)


def as_written(declaration: Declaration, wanted: Any) -> Expression:
    if isinstance(wanted, Expression):
        return wanted
    if not isinstance(wanted, str):
        raise ModelError(f"A target is a name, an expression or text such as 'exp(smoke)', not {wanted!r}.")
    exact = named(declaration, wanted)
    return _Text(declaration, wanted).parse() if exact is None else exact


def targets(declaration: Declaration, wanted: Any) -> list[Target]:
    """One target, or one for each element of a vector or each coefficient of a term."""
    if isinstance(wanted, str) and wanted not in declaration.parameters and wanted not in declaration.derived:
        coefficients = [Target(p.name, p) for p in declaration.reported if p.term == wanted]
        if coefficients:
            return coefficients
    written, resolver = as_written(declaration, wanted), declaration.resolver()
    resolved = resolver(written, rows=False)
    derived_names = (name for name, expression in declaration.derived.items() if expression is wanted)
    name = wanted if isinstance(wanted, str) else next(derived_names, str(written))
    if not parameters_in(resolved):
        raise ModelError(f"The target {name!r} holds no parameter.")
    if not resolver.shape(resolved):
        return [Target(name, resolved)]
    return [Target(f"{name}[{label}]", resolver(written[label], rows=False)) for label in resolver.labels(resolved)]


def target(declaration: Declaration, wanted: Any) -> Target:
    found = targets(declaration, wanted)
    if len(found) != 1:
        raise ModelError(f"{wanted} has {len(found):,} values. Choose one of {listing(each.name for each in found)}.")
    return found[0]


def several(declaration: Declaration, wanted: list[Any] | None) -> list[Target]:
    """Each distinct target in a list or, given None, every parameter and derived quantity."""
    count = declaration.reported_count if wanted is None else len(wanted)
    if not 1 <= count <= MOST_TARGETS:
        raise ModelError(f"One call takes 1 to {MOST_TARGETS:,} targets, not {count:,}. Name the ones that you need.")
    items = wanted or [*(parameter.name for parameter in declaration.reported), *declaration.derived]
    return list({each.name: each for item in items for each in targets(declaration, item)}.values())


def average(declaration: Declaration, settings: dict[str, Any], observation: str | None, category: Any) -> Expression:
    declaration.refuse_strata("average a response")
    if declaration.is_cox:
        raise NotApplicableError("A Cox model leaves its baseline out, so it has no mean to average. Use 'weibull'.")
    for name, value in settings.items():
        if isinstance(value, Expression) or np.ndim(value):
            raise ModelError(f"average() sets {name!r} to one value for every row, so give a single number or level.")
    plain = tuple((name, value.item() if isinstance(value, np.generic) else value) for name, value in settings.items())
    expression = Average(declaration.only_observation(observation, "average"), plain, category)
    declaration.resolver()(expression, rows=False)
    return expression


class _Text:
    """Builds an expression from the syntax tree of a target's text. Nothing in the text is ever run."""

    def __init__(self, declaration: Declaration, text: str) -> None:
        self.declaration, self.text = declaration, text
        self.quoted: dict[str, str] = {}

    def parse(self) -> Expression:
        if len(self.text) > LONGEST_TEXT:
            raise ModelError(f"A target's text may be {LONGEST_TEXT:,} characters long. Build it in Python instead.")
        # Names such as race[T.other] are not Python, so each is swapped for a placeholder first.
        awkward = [n for n in self.declaration.parameters if not n.isidentifier() or keyword.iskeyword(n)]
        choices = [rf"(?<![\w.]){re.escape(name)}(?![\w.])" for name in sorted(awkward, key=len, reverse=True)]
        source = re.sub("|".join(["`[^`]*`", *choices]), self._placeholder, self.text)
        try:
            tree = ast.parse(source.strip().replace("^", "**"), mode="eval")
            return self._build(tree.body)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            raise self._unknown(self.text) from None

    def _placeholder(self, match: re.Match[str]) -> str:
        placeholder = f"__name{len(self.quoted)}"
        self.quoted[placeholder] = match.group().strip("`")
        return placeholder

    def _unknown(self, name: str) -> ModelError:
        if any(name.partition("[")[0] == each.name.partition("[")[0] for each in self.declaration.deviations):
            return ModelError(
                f"{name!r} is a random effect, not a parameter. fit.effects() predicts it, and sample() draws it."
            )
        return ModelError(f"The model has no target {name!r}. {suggestion(name, all_names(self.declaration))}")

    def _build(self, syntax: ast.expr) -> Expression:
        match syntax:
            case ast.Constant(value=int() | float() as value):
                return as_expression(value)
            case ast.Name(id=identifier):
                name = self.quoted.get(identifier, identifier)
                found = named(self.declaration, name)
                if found is None:
                    raise self._unknown(name)
                return found
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return ARITHMETIC[type(op)](self._build(left), self._build(right))
            case ast.UnaryOp(op, operand) if type(op) in ARITHMETIC:
                return ARITHMETIC[type(op)](self._build(operand))
            case ast.Subscript(ast.Name(id=identifier) as vector, key) if (
                identifier in self.declaration.parameters or identifier in self.declaration.derived
            ):
                return self._build(vector)[self._literal(key)]
            case ast.Call(ast.Name(id="average"), [], keywords):
                settings = {self.quoted.get(str(k.arg), str(k.arg)): self._literal(k.value) for k in keywords}
                category = settings.pop("category", None) if self._has_categories() else None
                return average(self.declaration, settings, None, category)
            case ast.Call(ast.Name(id=name) | ast.Attribute(ast.Name(id="np" | "bk"), name), [argument], []):
                if name not in UNARY:
                    raise ModelError(f"A target cannot call {name!r}. {suggestion(name, [*UNARY, 'average'])}")
                return UNARY[name](self._build(argument))
        raise self._unknown(self.text)

    def _has_categories(self) -> bool:
        return any(each.responses() for each in self.declaration.observations.values())

    def _literal(self, syntax: ast.expr) -> Any:
        return self.quoted.get(syntax.id, syntax.id) if isinstance(syntax, ast.Name) else ast.literal_eval(syntax)
