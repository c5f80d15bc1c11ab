"""A two-arm trial that stops as soon as the evidence is strong: a response rate of 30%, against twice those odds.

Looking four times raises the chance of misleading evidence, which stays far below 1/8, and saves patients.
The counts are an invented first look. The plan ignores them.
"""

import bayeskit as bk

p0, p1 = bk.probability("p0"), bk.probability("p1")
model = bk.Model(
    controls=bk.Binomial(50, p0).observe(14),
    treated=bk.Binomial(50, p1).observe(24),
    odds_ratio=bk.odds(p1) / bk.odds(p0),
)

if __name__ == "__main__":
    plan = model.plan("odds_ratio", null=1, alternative=2, k=8, truth={"p0": 0.3})
    print(plan, plan.sample_size(strong=0.8).summary(), sep="\n\n", end="\n\n")
    print(plan.sequential(looks=[50, 100, 150, 200], by_look=True).round(3))
    print(f"\nAt the first look, the ratio for 2 over 1 is {model.likelihood('odds_ratio').ratio(2, 1):.1f}.")
    print(model.compare("odds_ratio", seed=1))
