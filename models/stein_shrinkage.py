"""Stein's shrinkage: 18 batters' hits in their first 45 turns of 1970, and how they did after (Efron and Morris, 1975).

Each player's own average is the likeliest value of his ability, yet pulling them all together predicts far better.
"""

import numpy as np
import pandas as pd

import bayeskit as bk

TURNS = 45
hits = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7])
later = np.array([346, 298, 276, 222, 273, 270, 263, 210, 269, 230, 264, 256, 303, 264, 226, 285, 316, 200]) / 1000
players = pd.DataFrame({"player": np.arange(1, 19), "hits": hits})

typical = bk.real("typical", prior=bk.Normal(-1, 1))
spread = bk.positive("spread", prior=bk.HalfNormal(0.5))
ability = bk.latent("ability", bk.Normal(typical, spread), by="player")
model = bk.Model(players, hits=bk.Binomial(TURNS, logit_p=ability).observe("hits"))


def james_stein(shares):
    """On the arcsine scale, where each share has a variance of one."""
    z = np.sqrt(TURNS) * np.arcsin(2 * shares - 1)
    kept = max(0, 1 - (len(z) - 3) / np.sum((z - z.mean()) ** 2))
    return (np.sin((z.mean() + kept * (z - z.mean())) / np.sqrt(TURNS)) + 1) / 2


def predictions():
    return pd.DataFrame(
        {
            "own average": hits / TURNS,
            "James–Stein": james_stein(hits / TURNS),
            "posterior mean": model.posterior(seed=1).predict(mean=True).mean(["chain", "draw"]),
        },
        players.player,
    )


if __name__ == "__main__":
    print(model.compare(seed=1), end="\n\n")
    table = predictions()
    print(table.assign(later=later).round(3))
    print(f"\nTotal squared error\n{(table.sub(later, axis=0) ** 2).sum().round(4).to_string()}")
