"""A random-effects meta-analysis of coaching for an admissions test, in eight schools (Rubin, 1981)."""

import bayeskit as bk

schools = {
    "school": list("ABCDEFGH"),
    "gain": [28, 8, -3, 7, -1, 1, 18, 12],
    "se": [15, 10, 16, 11, 9, 11, 10, 18],
}
mean = bk.real("mean", prior=bk.Normal(0, 25))
tau = bk.positive("tau", prior=bk.HalfNormal(15))
effect = bk.latent("effect", bk.Normal(mean, tau), by="school")

model = bk.Model(schools, gain=bk.Normal(effect, bk.col("se")).observe("gain"))

if __name__ == "__main__":
    # The likeliest tau is exactly zero, yet the data support values up to twice the mean gain.
    print(model.compare(seed=1))
