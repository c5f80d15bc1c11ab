"""Secondary infertility after abortions: each case matched to two controls (Trichopoulos et al., 1976).

The conditional likelihood eliminates the 83 matched sets. The profile beside it shows the bias of fitting them.
"""

import bayeskit as bk

matched = bk.formula("case ~ spontaneous + induced + strata(stratum)", bk.example("infert"), family="bernoulli")
model = matched.derive(spontaneous_ratio="exp(spontaneous)", induced_ratio="exp(induced)")

if __name__ == "__main__":
    print(model.compare(["spontaneous_ratio", "induced_ratio"], seed=1))
