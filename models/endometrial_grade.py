"""Grade of endometrial cancer in 79 women (Heinze and Schemper, 2002): Firth's penalized likelihood.

Every patient with neovasculation (NV) had a high grade, so the ordinary estimate of its effect is infinite.
"""

import bayeskit as bk

model = bk.formula("HG ~ NV + PI + EH", bk.example("endometrial"), family="bernoulli")

if __name__ == "__main__":
    print(model.fit(kind="penalized").summary())
    print(model.compare("NV", kinds=["profile", "penalized"], seed=1))
