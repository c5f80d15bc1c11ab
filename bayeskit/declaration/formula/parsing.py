"""A formula's text, taken apart into its outcome, its terms, its strata and the columns that they use."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS

from bayeskit.declaration.formula.bars import QUOTED, Bar, split_bars
from bayeskit.errors import ModelError

LONGEST_TEXT = 20_000
DEEPEST_BRACKETS = 20
MOST_TERMS = 2000
FROM_R = {
    "offset": "Name the column with offset= instead.",
    "cbind": "Put the successes on the left, and name the column of totals with trials=.",
    "Surv": "Put the time on the left, and name the other columns with event= and entry=.",
    "cluster": "Name the column with cluster= instead.",
    "factor": "Write C(column) for a factor.",
    "as.factor": "Write C(column) for a factor.",
    "ns": "Write cr(column, df=...) for a natural spline.",
}


@dataclass(frozen=True)
class Parsed:
    """`columns` lists those that each factor uses. `coded` maps a factor such as C(year) to its column."""

    outcome: Factor
    terms: SimpleFormula
    strata: tuple[str, ...]
    columns: dict[str, list[str]]
    coded: dict[str, str]
    has_baseline: bool
    bars: list[tuple[Bar, "Parsed"]]

    @property
    def predictors(self) -> list[str]:
        factors = (factor.expr for term in self.terms for factor in term.factors)
        return list(dict.fromkeys(name for factor in factors for name in self.columns[factor]))

    @property
    def right_hand_columns(self) -> list[str]:
        return [*self.predictors, *(name for bar, own in self.bars for name in (*own.predictors, *bar.by))]


def parse(text: str, available: Collection[str], reserved: Collection[str], has_baseline: bool = False) -> Parsed:
    """`available` are the data's columns. A dot stands for all of them but the outcome and the `reserved`.

    A model that `has_baseline` of its own, such as cutpoints, codes its factors as beside an intercept.
    """
    if not isinstance(text, str) or "~" not in text:
        raise ModelError("A formula is text of the form 'outcome ~ terms', and comes before the data.")
    _check_length(text)
    text, bars = split_bars(text)
    reserved = [*reserved, *(name for bar in bars for name in bar.by)]
    random = [(bar, parse(f"{text.partition('~')[0]}~ {bar.terms}", available, reserved)) for bar in bars]
    if any(own.strata or own.bars for _, own in random):
        raise ModelError("A random term cannot hold strata() or another random term. Add each on its own.")
    left, right = _sides(text, [name for name in available if name not in reserved])
    if len(left) != 1 or len(left[0].factors) != 1:
        raise ModelError(f"The formula {text!r} must have one outcome on the left. Write arithmetic as I(a + b).")
    strata_terms = [term for term in right if any(factor.expr.startswith("strata(") for factor in term.factors)]
    if any(len(term.factors) > 1 for term in strata_terms):
        raise ModelError("strata() cannot be part of an interaction. Write strata(a, b) for combinations of columns.")
    terms = [term for term in right if term not in strata_terms]
    if (strata_terms or has_baseline) and not any(term.degree == 0 for term in terms):
        # Stratum effects hold the intercept, so factors are coded as they are beside one.
        terms.insert(0, Term([Factor("1", eval_method="literal")]))
    columns, coded = {}, {}
    for factor in dict.fromkeys(factor for term in (*left, *right, *terms) for factor in term.factors):
        columns[factor.expr], coded_column = _columns(factor, available)
        if coded_column:
            coded[factor.expr] = coded_column
    read = {name for names in columns.values() for name in names}
    for name in read.intersection(TRANSFORMS):
        if any(re.search(rf"(?<![\w.]){name}\(", factor) for factor in columns):
            raise ModelError(
                f"The column {name!r} hides the function {name}() that the formula calls. Rename the column."
            )
    strata = tuple(name for term in strata_terms for name in columns[term.factors[0].expr])
    if len(strata_terms) > 1 or (
        strata_terms and not re.fullmatch(r"strata\(([^()]|`[^`]*`)+\)", str(strata_terms[0].factors[0].expr))
    ):
        raise ModelError("Write one strata() term that names columns: strata(a), or strata(a, b) for combinations.")
    return Parsed(
        left[0].factors[0], SimpleFormula(terms), strata, columns, coded, has_baseline or bool(strata), random
    )


def _sides(text: str, dot: list[str]) -> tuple[list[Term], list[Term]]:
    bare = re.sub(QUOTED, "q", text)
    if re.search(r"[*^:/]", bare) and _terms_at_most(bare.partition("~")[2], len(dot)) > 50 * MOST_TERMS:
        raise _too_many_terms()
    try:
        sides = _terms(text, tuple(dot) if "." in bare else ())
        left, right = sides.lhs, sides.rhs
    except (FormulaicError, SyntaxError, ValueError, AttributeError, RecursionError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0]
        if isinstance(error, AttributeError):
            reason = "it needs one outcome on the left of one ~."
        raise ModelError(f"Cannot read the formula {text[:200]!r}: {reason}") from None
    if isinstance(left, tuple) or isinstance(right, tuple):
        raise ModelError(f"The formula {text!r} has several parts. Remove the |.")
    if len(right) > MOST_TERMS:
        raise _too_many_terms()
    return list(left), list(right)


@lru_cache(maxsize=64)
def _terms(text: str, dot: tuple[str, ...]) -> Any:
    """Simulations and refits declare one formula many times."""
    return DefaultFormulaParser().get_terms(text, context={"__formulaic_variables_available__": list(dot)})


def _check_length(text: str) -> None:
    if len(text) > LONGEST_TEXT:
        raise ModelError(f"A formula may be {LONGEST_TEXT:,} characters long. Use a dot for 'all other columns'.")
    depth = 0
    for character in re.sub(QUOTED, "q", text):
        depth += (character in "([{") - (character in ")]}")
        if depth > DEEPEST_BRACKETS:
            raise ModelError(
                f"A formula's brackets may nest {DEEPEST_BRACKETS} deep. Compute such a column beforehand."
            )


def _terms_at_most(right: str, columns: int) -> float:
    """How many products expanding the right-hand side forms, or zero if that cannot be told."""
    right = re.sub(r"(?<![\w.])\.(?![\w.])", "DOT", right).replace("^", "**").replace(":", "@")

    def count(syntax: ast.expr) -> float:
        total = 0.0
        while isinstance(syntax, ast.BinOp) and isinstance(syntax.op, ast.Add | ast.Sub):
            total, syntax = total + count(syntax.right), syntax.left
        if not isinstance(syntax, ast.BinOp):
            return total + (columns if isinstance(syntax, ast.Name) and syntax.id == "DOT" else 1)
        left, others = count(syntax.left), count(syntax.right)
        if (
            isinstance(syntax.op, ast.Pow)
            and isinstance(syntax.right, ast.Constant)
            and isinstance(syntax.right.value, int)
        ):
            return total + (min(left, 1e9) ** syntax.right.value if syntax.right.value <= 30 else 1e18)
        if isinstance(syntax.op, ast.Div):
            return total + left + others
        return total + left * others + (left + others) * isinstance(syntax.op, ast.Mult)

    try:
        return count(ast.parse(" ".join(right.split()), mode="eval").body)
    except (SyntaxError, ValueError):
        return 0.0
    except (RecursionError, MemoryError):
        return float("inf")


def _too_many_terms() -> ModelError:
    return ModelError(f"A formula may expand to {MOST_TERMS:,} terms. Use fewer interactions.")


def _columns(factor: Factor, available: Collection[str]) -> tuple[list[str], str | None]:
    """The columns that a factor reads, and the one that it wraps directly in C()."""
    if factor.eval_method.value != "python":
        return [factor.expr] * (factor.eval_method.value == "lookup"), None
    for name, remedy in FROM_R.items():
        if factor.expr.startswith(f"{name}("):
            raise ModelError(f"{name}() is R's, and is not known in a formula here. {remedy}")
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        quoted[f"__column{len(quoted)}"] = match.group(1) or match.group(3)
        return f"__column{len(quoted) - 1}"

    tree = ast.parse(re.sub(r"`([^`]+)`|\bQ\((['\"])(.+?)\2\)", placeholder, factor.expr), mode="eval").body
    nodes = list(ast.walk(tree))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.BitXor):
            raise ModelError(f"In {factor.expr}, write a power as ** rather than ^.")
    names = [quoted.get(node.id, node.id) for node in nodes if isinstance(node, ast.Name) and id(node) not in called]
    columns = [
        name for name in dict.fromkeys(names) if name in available or name not in {*TRANSFORMS, "int", "float", "str"}
    ]
    match tree:
        case ast.Call(ast.Name(id="C"), [ast.Name(id=name), *_]):
            return columns, quoted.get(name, name)
    return columns, None
