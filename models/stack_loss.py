"""Ammonia lost from a plant on 21 days (Brownlee, 1960): the SD by its profile and its residual likelihood."""

import bayeskit as bk

model = bk.formula("stack_loss ~ air_flow + water_temp + acid_conc", bk.example("stackloss"))

if __name__ == "__main__":
    print(model.kinds("sigma"))
    print(model.compare(["air_flow", "sigma"], seed=1))
