"""The action with the least posterior expected loss."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize, special

from bayeskit.bayes.marginals import Marginal
from bayeskit.errors import ConvergenceError, ModelError, suggestion
from bayeskit.numerics.arrays import Array

LOSSES = ("squared", "absolute", "zero-one", "linex")

type Loss = Callable[[Array, Any], Array]


def bayes_action(marginal: Marginal, loss: str | Loss, asymmetry: Any, actions: Sequence[Any] | None) -> Any:
    if (asymmetry is not None) != (loss == "linex"):
        raise ModelError(
            "loss='linex' needs asymmetry=, positive if it is worse to overestimate. No other loss takes it."
        )
    if callable(loss):
        return _least_risk(marginal, loss, actions)
    if actions is not None:
        raise ModelError("actions= needs a loss of your own, such as loss=lambda truth, action: abs(truth - action).")
    if loss == "absolute":
        return float(marginal.quantiles(np.array([0.5]))[0])
    if loss in ("zero-one", "0-1"):
        return marginal.mode()
    values, chances = marginal.points
    if loss == "squared":
        marginal.require_average(values * chances, "The posterior mean")
        return float(values @ chances)
    if loss != "linex":
        raise ModelError(f"There is no loss named {loss!r}. {suggestion(loss, LOSSES)}")
    if not (isinstance(asymmetry, Real) and 0 < abs(float(asymmetry)) < np.inf):
        raise ModelError(f"asymmetry= must be a finite number other than zero, not {asymmetry!r}.")
    with np.errstate(all="ignore"):
        logs = np.log(chances) - asymmetry * values
        marginal.require_average(special.softmax(logs), "The expected LINEX loss")
    return float(-special.logsumexp(logs) / float(asymmetry))


def _least_risk(marginal: Marginal, loss: Loss, actions: Sequence[Any] | None) -> Any:
    values, chances = marginal.points

    def terms(action: Any) -> Array:
        try:
            with np.errstate(all="ignore"):
                losses = np.broadcast_to(np.asarray(loss(values.copy(), action), dtype=float), values.shape)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"loss(truth, action) must take an array of true values and one action, and give a loss for each "
                f"value. Use np.where in place of `if`. ({error})"
            ) from error
        if np.isnan(losses[chances > 1e-30]).any():
            raise ModelError(f"The loss of the action {action!r} is NaN at some values of the target.")
        return np.where((chances > 0) & ~np.isnan(losses), losses, 0.0) * chances

    def risk(action: Any) -> float:
        return float(terms(action).sum())

    if actions is not None and not len(actions):
        raise ModelError("actions= is empty. List what could be done.")
    best = _searched(marginal, risk) if actions is None else min(actions, key=risk)
    marginal.require_average(terms(best), "The expected loss")
    return best


def _searched(marginal: Marginal, risk: Callable[[float], float]) -> float:
    """Over the posterior's range first, since a loss need not be convex; then onwards if the best is at an end."""
    grid = np.unique(marginal.quantiles(special.expit(np.linspace(-9, 9, 181))))
    risks = [risk(action) for action in grid]
    for _ in range(60):
        best, width = int(np.argmin(risks)), np.ptp(grid) or 1.0
        if 0 < best < len(grid) - 1:
            break
        further = grid[0] - width if best == 0 else grid[-1] + width
        try:
            beyond = risk(further)
        except ModelError:
            return float(grid[best])  # The loss is defined only within the target's range.
        if beyond == risks[best]:
            return float(grid[best])
        grid, risks = (
            (np.append(further, grid), [beyond, *risks]) if best == 0 else (np.append(grid, further), [*risks, beyond])
        )
    else:
        raise ConvergenceError("The expected loss keeps falling, so there is no best action. Check the loss's sign.")
    bounds = grid[[best - 1, best + 1]]
    found = optimize.minimize_scalar(risk, bounds=bounds, method="bounded", options={"xatol": 1e-9 * np.ptp(bounds)})
    return float(found.x if found.fun < risks[best] else grid[best])
