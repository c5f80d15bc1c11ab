"""The size of a herd from five invented counts with an unknown chance of sighting: an integrated likelihood.

The profile of the size stays high all the way to its upper bound. Averaging over the chance gives a usable answer.
"""

import bayeskit as bk

size, sighted = bk.integer("size", 1, 300), bk.probability("sighted", prior=bk.Beta(2, 2))
model = bk.Model(counted=bk.Binomial(size, sighted).observe([16, 18, 22, 25, 27]))

if __name__ == "__main__":
    print(model.compare("size", kinds=["profile", "integrated"], seed=1))
    print(model.likelihood("size", kind="integrated").method)
