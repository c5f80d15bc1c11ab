"""Spread of prostate cancer to the lymph nodes in 53 men (Brown, 1980): exact logistic regression.

With so few patients the profile overstates the odds ratio. The conditional likelihood holds no other parameter.
"""

import bayeskit as bk

model = bk.formula("r ~ aged + stage + xray + acid", bk.example("nodal"), family="bernoulli")

if __name__ == "__main__":
    print(model.sufficient())
    print(model.compare("exp(xray)", kinds=["profile", "conditional", "modified"], seed=1))
