"""Finding the random terms, such as `(1 + x | g)`, in a formula's text."""

import re
from dataclasses import dataclass

from bayeskit.errors import ModelError

MOST_BARS = 30
QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
GROUPING = re.compile(r"\s*(?:(?:C|factor|as\.factor)\(\s*(`[^`]+`|[\w.]+)\s*\)|(`[^`]+`|[\w.]+))\s*([:/]|$)")


@dataclass(frozen=True)
class Bar:
    """The `terms`, as text, whose coefficients vary by the combinations of the columns `by`."""

    terms: str
    by: tuple[str, ...]
    is_correlated: bool


def split_bars(text: str) -> tuple[str, list[Bar]]:
    """The formula without its random terms, and those, with nesting written out."""
    if not isinstance(text, str) or "|" not in text or "~" not in text:
        return text, []
    masked, bars, fixed = re.sub(QUOTED, lambda match: "q" * len(match[0]), text), [], text
    opened: list[int] = []
    pipes: dict[int, int] = {}
    for position, character in enumerate(masked):
        if character in "([{":
            opened.append(position)
        elif character == "|" and not opened:
            raise ModelError("A random term needs brackets around it, as in y ~ x + (1 | group).")
        elif character == "|":
            pipes.setdefault(opened[-1], position)
        elif character in ")]}" and opened and (start := opened.pop()) in pipes:
            # Inside a call such as I(a | b), the bar is Python's.
            if any(masked[each] != "(" or re.search(r"[\w.]$", masked[:each]) for each in (*opened, start)):
                continue
            before, after = masked[:start].rstrip(), masked[position + 1 :].lstrip()
            if opened or "~" not in before or before[-1] not in "+~" or after[:1] not in ("", "+", "-"):
                raise ModelError(
                    f"The random term {text[start : position + 1]} must be added on its own, on the right of the ~. "
                    "Put any interaction inside it, as in (x:z | group)."
                )
            bars += _bars(text[start + 1 : pipes[start]], text[pipes[start] + 1 : position])
            fixed = fixed[:start] + "\0" * (position + 1 - start) + fixed[position + 1 :]
    if len(bars) > MOST_BARS:
        raise ModelError(f"A formula may have {MOST_BARS} random terms, not {len(bars):,}.")
    return re.sub(r"~\s*\0+", "~ 1", re.sub(r"\+\s*\0+", "", fixed)), bars


def _bars(terms: str, grouping: str) -> list[Bar]:
    is_correlated, rest = not grouping.startswith("|"), grouping.removeprefix("|")
    columns, bars, separator = [], [], ":"
    while separator:
        match = GROUPING.match(rest)
        if match is None or not terms.strip():
            raise ModelError(
                f"Cannot read the random term ({terms}|{grouping}). Write (terms | a), with a:b for the combinations "
                "of two columns or a/b for b within a. Crossed groups are two terms: (1 | a) + (1 | b)."
            )
        columns.append((match[1] or match[2]).strip("`"))
        separator, rest = match[3], rest[match.end() :]
        if separator != ":":
            bars.append(Bar(terms.strip(), tuple(dict.fromkeys(columns)), is_correlated))
    return bars
