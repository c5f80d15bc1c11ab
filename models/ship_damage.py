"""Wave damage to cargo ships per month of service (McCullagh and Nelder, 1983): rates with an offset."""

import bayeskit as bk

rates = bk.formula("incidents ~ type + C(year) + period75", bk.example("ships"), "poisson", offset="log_service")
model = rates.derive(later_period="exp(period75)", type_c_to_b="exp(type[T.c] - type[T.b])")

if __name__ == "__main__":
    print(model.fit().summary())
    print(model.compare(["later_period", "type_c_to_b"], seed=1))
