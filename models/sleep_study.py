"""Reaction times over ten days of restricted sleep (Belenky and others, 2003). Each subject has a line of their own."""

import bayeskit as bk

model = bk.formula("Reaction ~ Days + (1 + Days | Subject)", bk.example("sleepstudy"))

if __name__ == "__main__":
    print(model.fit("marginal").summary(), end="\n\n")
    # With 18 subjects the profile of the mean slope is a little narrow, which the modified likelihood allows for.
    print(model.likelihood("Days", kind="modified"), end="\n\n")
    print(model.compare(seed=1))
