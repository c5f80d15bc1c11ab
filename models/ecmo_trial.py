"""A trial with no deaths in one arm: 0 of 9 infants on ECMO, 4 of 10 on conventional therapy (Ware, 1989).

The odds ratio is estimated at zero, so there is no Wald interval. The likelihood still gives an upper limit.
"""

import bayeskit as bk

conventional, ecmo = bk.probability("conventional"), bk.probability("ecmo")
model = bk.Model(
    conventional_deaths=bk.Binomial(10, conventional).observe(4),
    ecmo_deaths=bk.Binomial(9, ecmo).observe(0),
    odds_ratio=bk.odds(ecmo) / bk.odds(conventional),
    risk_difference=ecmo - conventional,
)

if __name__ == "__main__":
    print(model.compare(["odds_ratio", "risk_difference"], seed=1))
    evidence = model.likelihood("odds_ratio", kind="conditional").ratio(0.1, 1)
    print(f"An odds ratio of 0.1 is supported {evidence:.1f} times as well as no effect.")
    print(model.conjugate())
