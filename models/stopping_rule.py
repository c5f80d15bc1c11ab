"""Seven successes in 20 trials: with the number of trials fixed, or by going on until the seventh success.

The likelihood and the posterior do not depend on which it was. The exact confidence limits do.
"""

import bayeskit as bk

p = bk.probability("p", prior=bk.Beta(1, 1))
model = bk.Model(successes=bk.Binomial(20, p).observe(7))
until_seven = bk.Model(failures=bk.NegativeBinomial(n=7, p=p).observe(13))

if __name__ == "__main__":
    for title, each in [("20 trials", model), ("Until the 7th success", until_seven)]:
        print(title, each.compare("p", methods="exact", seed=1), each.test("p", 0.5, alternative="less"), "", sep="\n")
    print("Trying after every toss to favour 0.6 over 0.5:")
    print(bk.Model(y=bk.Bernoulli(p).observe()).plan("p", 0.5, 0.6).sequential(range(1, 301)).round(3))
