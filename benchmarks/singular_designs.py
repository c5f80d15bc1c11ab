"""Small normal mixed models whose fits are often singular, and their likelihood by dense matrices."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import linalg, optimize

# Each random part, as (grouping columns, design columns) for each of its terms.
RANDOM_PARTS = {
    "(1 | g)": [("g", "1")],
    "(1 + x | g)": [("g", "1x")],
    "(1 + x || g)": [("g", "1"), ("g", "x")],
    "(1 | g) + (1 | h)": [("g", "1"), ("h", "1")],
    "(1 | g/h)": [("g", "1"), ("gh", "1")],
    "(1 + x | g) + (1 | h)": [("g", "1x"), ("h", "1")],
    "(1 + x + z | g)": [("g", "1xz")],
}


@dataclass
class Design:
    random: str
    data: pd.DataFrame

    @property
    def formula(self):
        return f"y ~ x + w + {self.random}"

    def terms(self):
        """For each term: its group's name, its columns' names, whether two rows share a group, and its design."""
        for by, columns in RANDOM_PARTS[self.random]:
            codes = self.data.groupby(list(by)).ngroup().to_numpy()
            design = np.column_stack([np.ones(len(codes)) if name == "1" else self.data[name] for name in columns])
            yield ":".join(by), [name.replace("1", "Intercept") for name in columns], codes == codes[:, None], design


def simulated(seed):
    """3 to 12 unbalanced groups. A third of the SDs are zero, and `w` varies mostly between groups."""
    rng, random = np.random.default_rng(seed), list(RANDOM_PARTS)[seed % len(RANDOM_PARTS)]
    widest = max(len(columns) for _, columns in RANDOM_PARTS[random]) + len(RANDOM_PARTS[random]) - 1
    sizes = rng.integers(1, 7, rng.integers(3, 13))
    sizes[:2] += 2
    while sizes.sum() < len(sizes) * widest + 6:
        sizes[rng.integers(len(sizes))] += 1
    g = np.repeat(np.arange(len(sizes)), sizes)
    h = rng.permutation(np.arange(len(g)) % rng.integers(2, 5))
    data = pd.DataFrame({"g": g, "h": h, "x": rng.normal(rng.choice([0, 2]), 1, len(g)), "z": rng.normal(size=len(g))})
    data["w"] = rng.normal(size=len(sizes))[g] + rng.choice([0, 0.3]) * rng.normal(size=len(g))
    design, covariance = Design(random, data), np.eye(len(g))
    for _, _, shared, columns in design.terms():
        factor = rng.choice([0, 0, 0.3, 0.6, 1, 3], (columns.shape[1], 1)) * rng.normal(size=(columns.shape[1],) * 2)
        covariance += shared * (columns @ factor @ factor.T @ columns.T)
    data["y"] = 1 + 0.5 * data.x + np.linalg.cholesky(covariance) @ rng.normal(size=len(g))
    return design


class Dense:
    """The likelihood from the whole covariance matrix, maximised by SciPy from random starts inside a box."""

    def __init__(self, design, restricted=False):
        self.terms, self.y, self.restricted = list(design.terms()), design.data.y.to_numpy(), restricted
        self.columns = {"Intercept": np.ones(len(self.y)), "x": design.data.x, "w": design.data.w}

    def log_likelihood(self, vector, orders, held):
        """The vector holds sigma, and each term's SDs and partial correlations in the order of its columns."""
        values, covariance = iter(vector[1:]), vector[0] ** 2 * np.eye(len(self.y))
        for (_, _, shared, columns), order in zip(self.terms, orders, strict=True):
            sds, factor = np.array([next(values) for _ in order]), np.eye(len(order))
            for j, i in combinations(range(len(order)), 2):
                partial = next(values)
                factor[i, j], factor[i, i] = partial * factor[i, i], factor[i, i] * np.sqrt(1 - partial**2)
            loadings = (columns[:, order] * sds) @ factor
            covariance += shared * (loadings @ loadings.T)
        y = self.y - sum(held[name] * column for name, column in self.columns.items() if name in held)
        design = np.column_stack([column for name, column in self.columns.items() if name not in held])
        root = np.linalg.cholesky(covariance)
        white = linalg.solve_triangular(root, np.column_stack([design, y]), lower=True, check_finite=False)
        logs = np.log(np.abs(np.linalg.qr(white, mode="r").diagonal()))
        value = -np.log(root.diagonal()).sum() - np.exp(2 * logs[-1]) / 2 - len(y) * np.log(2 * np.pi) / 2
        if self.restricted:
            value += (
                np.linalg.slogdet(design.T @ design)[1] / 2 - logs[:-1].sum() + len(logs[1:]) * np.log(2 * np.pi) / 2
            )
        return value

    def maximum(self, held, starts=6):
        """With at most one parameter held, by its name in bayeskit."""
        names, orders = ["sigma"], []
        for group, columns, _, _ in self.terms:
            correlations = {
                pair: f"cor_{group}__{columns[pair[0]]}__{columns[pair[1]]}"
                for pair in combinations(range(len(columns)), 2)
            }
            first = next((pair for pair, name in correlations.items() if name in held), ())
            orders.append(order := [*first, *(i for i in range(len(columns)) if i not in first)])
            names += [f"sd_{group}__{columns[i]}" for i in order]
            names += [correlations[tuple(sorted(pair))] for pair in combinations(order, 2)]
        is_correlation, rng = np.array([name.startswith("cor") for name in names]), np.random.default_rng(0)
        bounds = [
            (held[name],) * 2
            if name in held
            else (-1, 1)
            if name.startswith("cor")
            else (1e-3 * (name == "sigma"), 1e3)
            for name in names
        ]
        found = []
        for _ in range(starts):
            start = np.where(is_correlation, rng.uniform(-1, 1, len(names)), np.exp(rng.normal(0, 1.2, len(names))))
            for _ in range(2):
                result = optimize.minimize(
                    lambda vector: -self.log_likelihood(vector, orders, held),
                    np.clip(start, *np.transpose(bounds)),
                    method="L-BFGS-B",
                    bounds=bounds,
                    options={"ftol": 1e-13, "gtol": 1e-7},
                )
                found.append(-result.fun)
                # An SD of zero is always a stationary point, so the search is tried again from just beside it.
                is_stuck = ~is_correlation & (result.x < 1e-3)
                if not is_stuck.any():
                    break
                start = np.where(is_stuck, 0.05, result.x)
        return max(found)
