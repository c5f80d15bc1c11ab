"""Weeks of remission on 6-mercaptopurine or placebo (Gehan, 1965): the partial likelihood of the hazard ratio."""

import bayeskit as bk

model = bk.formula("time ~ treated", bk.example("gehan"), family="cox", event="relapsed")

if __name__ == "__main__":
    print(model.compare("exp(treated)", seed=1))
    print(model.fit().survival([5, 10, 20], {"treated": [0, 1]}))
