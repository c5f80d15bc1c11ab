"""Smoking and low birth weight in 189 births (Hosmer and Lemeshow, 1989), adjusted for six other risks."""

import bayeskit as bk

births = bk.example("birthwt")
regression = bk.formula("low ~ age + lwt + race + smoke + ptl + ht + ui", births, family="bernoulli")
model = regression.derive(
    odds_ratio=bk.exp(regression["smoke"]),
    # The change in risk if every mother smoked, against if none did.
    risk_difference=regression.average(smoke=1) - regression.average(smoke=0),
)

if __name__ == "__main__":
    result = model.compare(["odds_ratio", "risk_difference"], seed=1)
    print(result)
    print("Report:", result.save("birth_weight.html"))
