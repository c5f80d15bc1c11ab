"""Michaelis–Menten kinetics of an enzyme in cells treated with puromycin (Treloar, 1974)."""

import bayeskit as bk

top = bk.positive("top", prior=bk.HalfNormal(500))
half = bk.positive("half", prior=bk.HalfNormal(1))
sigma = bk.positive("sigma", prior=bk.HalfNormal(50))
mean = top * bk.col("conc") / (half + bk.col("conc"))

model = bk.Model(
    bk.example("puromycin"),
    rate=bk.Normal(mean, sigma).observe(bk.col("rate")),
    efficiency=top / half,
)

if __name__ == "__main__":
    print(model.compare(seed=1))
