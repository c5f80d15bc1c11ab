"""The named failures and warnings."""

import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class BayeskitError(Exception):
    """The base of every error that bayeskit raises on purpose."""


class ModelError(BayeskitError):
    """The declaration, or a question put to it, does not make sense."""


class DataError(BayeskitError):
    """The data do not fit the declaration."""


class NotEstimableError(ModelError, DataError):
    """This model and these data cannot tell the target's values apart."""


class NotApplicableError(BayeskitError):
    """The method that was asked for does not apply here. No other is put in its place."""


class UninformativeError(NotApplicableError):
    """These outcomes leave the likelihood level, though others on the same design would not."""


class ImproperPosteriorError(ModelError, NotApplicableError):
    """With these improper priors and these data, the posterior does not integrate to a finite number."""


class ConvergenceError(BayeskitError):
    """A maximum or a limit could not be found."""


class ImpossibleDataError(ConvergenceError):
    """No parameter values were found at which the data are possible."""


class UnboundedLikelihoodError(BayeskitError):
    """The likelihood has no finite supremum."""


class BayeskitWarning(UserWarning):
    """The base of every warning that bayeskit gives."""


class DataWarning(BayeskitWarning):
    """The data can be used as they are, but may hold a slip."""


class EstimateWarning(BayeskitWarning):
    """A fit holds estimates that are infinite or that the data do not determine."""


class SamplingWarning(BayeskitWarning):
    """A sampler run, or something computed from draws, failed its diagnostics."""


class ReplicateWarning(BayeskitWarning):
    """Some replicates of a simulation or a resampling gave no answer."""


def warn(message: str, category: type[BayeskitWarning]) -> None:
    """The warning points at the user's own line, however deep it arose."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = [str(candidate) for candidate in known]
    folded = {candidate.casefold(): candidate for candidate in names[:2000]}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from {listing(names, 12)}." if names else "There are none to choose from."
