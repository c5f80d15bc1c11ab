"""Writes estimating_statsmodels.json. Its optimisers are run to far finer tolerances than their defaults."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.emplike.elregress import _ELRegOpts
from statsmodels.sandbox.regression.gmm import GMM, LinearIVGMM, NonlinearIVGMM

HERE = Path(__file__).parent
SIG = stats.chi2.sf(2 * np.log(8), 1)


def read(name):
    return pd.read_csv(HERE / "data" / f"{name}.csv")


def two_step(model, start, first_weights):
    """Each step is statsmodels' own criterion, finished by Gauss–Newton steps on its own moments and their slopes."""

    def fitgmm(start, weights, **_):
        root = np.linalg.cholesky((weights + weights.T) / 2).T
        return optimize.least_squares(
            lambda b: root @ model.momcond_mean(b), start, "3-point", x_scale="jac", xtol=1e-15, ftol=None, gtol=None
        ).x

    if not isinstance(model, LinearIVGMM):
        model.fitgmm = fitgmm
        slopes = model.gradient_momcond
        model.gradient_momcond = lambda b: slopes(b, epsilon=1e-6)
    fit = model.fit(start, maxiter=2, inv_weights=first_weights, wargs={"centered": False}, optim_args={"disp": 0})
    return {"estimates": list(fit.params), "se": list(fit.bse), "J": fit.jval}


class GammaMoments(GMM):
    def momcond(self, params):
        (shape, rate), y = params, self.endog
        return np.column_stack([y - shape / rate, y**2 - shape * (shape + 1) / rate**2, 1 / y - rate / (shape - 1)])


def gmm():
    wages, income = read("griliches"), read("engel").income.to_numpy() / 1000
    x = sm.add_constant(wages[["s", "iq", "expr", "tenure"]]).to_numpy()
    z = sm.add_constant(wages[["s", "expr", "tenure", "med", "kww", "age", "mrt"]]).to_numpy()
    linear = two_step(LinearIVGMM(wages.lw.to_numpy(), x, z), None, None)
    curved = NonlinearIVGMM(np.exp(wages.lw.to_numpy()), x, z, lambda b, x: np.exp(x @ b))
    moments = GammaMoments(income, np.ones((len(income), 1)), None, k_moms=3, k_params=2)
    return {
        "linear": linear,
        "exponential": two_step(curved, np.array(linear["estimates"]), None),
        "gamma": two_step(moments, np.array([4.0, 4.0]), np.eye(3)),
    }


def coefficient_limits(y, x, column):
    """As `conf_int_el`, on its own criterion, with Nelder and Mead's search restarted until it is still."""
    fit = sm.OLS(y, x).fit()

    def excess(value):
        facts = ([column], y, x, len(y), x.shape[1], fit.params.copy(), [value], True)
        rest = np.delete(
            fit.params + fit.cov_HC0[column] / fit.cov_HC0[column, column] * (value - fit.params[column]), column
        )
        for _ in range(3):
            rest, least = optimize.fmin(
                _ELRegOpts()._opt_nuis_regress, rest, facts, 1e-9, 1e-12, 9999, 9999, True, False
            )[:2]
        return least - 2 * np.log(8)

    ends = fit.params[column] + np.outer([-1, 1], [1, 3.2]) * fit.HC0_se[column]
    return [optimize.brentq(excess, *pair, xtol=1e-12) for pair in ends]


def empirical():
    engel, stack = read("engel"), read("stackloss")
    food = sm.emplike.DescStat(engel.foodexp.to_numpy())
    line = (np.log(engel.foodexp.to_numpy()), sm.add_constant(np.log(engel.income.to_numpy())))
    plane = (stack.iloc[:, -1].to_numpy(float), sm.add_constant(stack.iloc[:, :-1].to_numpy(float)))
    return {
        "mean": list(food.ci_mean(SIG, "nested-brent")),
        "mean_statistics": {value: food.test_mean(value)[0] for value in (500, 600, 700, 900)},
        "variance": list(food.ci_var(40_000, 140_000, SIG)),
        "engel": [coefficient_limits(*line, column) for column in range(2)],
        "stackloss": [coefficient_limits(*plane, column) for column in range(4)],
    }


if __name__ == "__main__":
    cases = {"version": sm.__version__, "gmm": gmm(), "empirical": empirical()}
    (HERE / "estimating_statsmodels.json").write_text(json.dumps(cases, indent=1) + "\n")
