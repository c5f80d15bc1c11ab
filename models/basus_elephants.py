"""Basu's circus owner wants the weight of his 50 elephants, and will weigh only one.

He would pick Sambo, who was of average weight three years ago. The statistician insists on a probability sample, so
Sambo gets a chance of 99/100 and the others share the rest. Horvitz and Thompson's unbiased estimate is then about one
elephant if Sambo is drawn, and about 5,000 if he is not. Predicting the others from their old weights is sensible
whichever is drawn. The story is from Basu (1971), and the weights are simulated.
"""

import numpy as np
import pandas as pd

import bayeskit as bk

rng = np.random.default_rng(1971)
herd = pd.DataFrame({"before": rng.normal(4.0, 0.6, 50).round(2)})
herd["tonnes"] = (herd.before * rng.normal(1.05, 0.04, 50)).round(2)
sambo, jumbo = (herd.before - herd.before.mean()).abs().idxmin(), herd.before.idxmax()
herd["chance"] = np.where(herd.index == sambo, 0.99, 0.01 / 49)

# One elephant shows nothing of how growth varies, so the trainer's figure of 4% is used.
growth = bk.positive("growth", prior=bk.LogNormal(0, 0.2))
weight = bk.Normal(growth * bk.col("before"), 0.04 * bk.col("before"))
model = bk.Model(herd.loc[[sambo]], tonnes=weight.observe("tonnes"))


def weighing(elephant, **options):
    sample = herd.loc[[elephant]]
    population = model.with_data(sample).population(herd.drop(elephant))
    return population.compare("total", designs=bk.survey(sample, "tonnes", probability="chance"), **options)


if __name__ == "__main__":
    print(f"The herd weighs {herd.tonnes.sum():.1f} tonnes.")
    for name, elephant in (("Sambo", sambo), ("Jumbo", jumbo)):
        print(f"\nIf {name} is weighed:\n{weighing(elephant, seed=1)}")
