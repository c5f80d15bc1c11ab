"""The main job. Prints the profile, posterior and Wald limits of the odds ratio and then of the risk difference."""

import sys

import bayeskit as bk

model = bk.formula("low ~ age + lwt + race + smoke + ptl + ht + ui", sys.argv[1], family="bernoulli")
result = model.compare(["exp(smoke)", "average(smoke=1) - average(smoke=0)"], seed=1)
result.plot().savefig("job.png")
print(result.table[["lower", "upper"]].to_numpy().tolist())
