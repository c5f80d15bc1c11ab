"""Breaks in 54 lengths of yarn (Tippett, 1950): a robust likelihood.

The counts vary four times as much as Poisson counts should, so the model's own intervals are half as wide as is right.
"""

import bayeskit as bk

model = bk.formula("breaks ~ wool_b + tension", bk.example("warpbreaks"), family="poisson")

if __name__ == "__main__":
    print(model.fit(kind="robust").summary())
    print(model.compare("exp(wool_b)", kinds=["profile", "robust"], seed=1))
