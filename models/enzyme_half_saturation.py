"""The half-saturation constant of an enzyme (Treloar, 1974): why an estimated likelihood overstates the evidence.

Holding the top rate at its estimate ignores the information that is lost to it.
"""

import bayeskit as bk

top, half = bk.positive("top", prior=bk.LogNormal(5, 1)), bk.positive("half", prior=bk.LogNormal(-2, 2))
mean = top * bk.col("conc") / (half + bk.col("conc"))
model = bk.Model(
    bk.example("puromycin"), rate=bk.Normal(mean, bk.positive("sigma", prior=bk.HalfNormal(30))).observe("rate")
)

if __name__ == "__main__":
    print(model.compare("half", kinds=["profile", "estimated"], seed=1))
    print(f"{model.fit().information_lost('half'):.0%} of the information about it is lost to the others.")
