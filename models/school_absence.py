"""Days absent for 146 children (Quine, in Aitkin, 1978): the modified likelihood of a dispersion.

The profile takes the fitted means as if they were the true ones, and so understates the overdispersion.
"""

import bayeskit as bk

model = bk.formula("days ~ aboriginal + male + age + slow", bk.example("quine"), family="negative_binomial")

if __name__ == "__main__":
    print(model.compare("alpha", kinds=["profile", "modified"], seed=1))
    poisson = bk.formula("days ~ aboriginal + male + age + slow", model.data, family="poisson")
    print(model.fit().versus(poisson.fit()))
