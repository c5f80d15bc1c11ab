"""New cases of pleuropneumonia among cattle, clustered in 15 herds, over four periods (Lesnoff and others, 2004)."""

import bayeskit as bk

model = bk.formula("incidence ~ period + (1 | herd)", bk.example("cbpp"), family="binomial", trials="size").derive(
    # The odds ratio is within one herd. The difference in risk is averaged over all herds.
    odds_ratio="exp(period[T.p4])",
    risk_difference="average(period='p4') - average(period='p1')",
)

if __name__ == "__main__":
    print(model.likelihood("sd_herd__Intercept").method, end="\n\n")
    print(model.compare(["odds_ratio", "risk_difference", "sd_herd__Intercept"], seed=1))
