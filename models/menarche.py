"""The median age at menarche of Warsaw girls in 1965 (Milicer and Szczotka, 1966): an ED50 in a probit model."""

import bayeskit as bk

probit = bk.formula("reached ~ age", bk.example("menarche"), family="binomial", link="probit", trials="total")
model = probit.derive(median_age=-probit["Intercept"] / probit["age"])

if __name__ == "__main__":
    print(model.compare("median_age", seed=1))
    print(model.fit().predict({"age": [11, 13, 15]}, k=8))
