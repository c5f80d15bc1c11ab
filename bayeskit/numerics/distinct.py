"""Telling rows apart by the values in their columns."""

import numpy as np
import pandas as pd

from bayeskit.numerics.arrays import Array


def row_codes(columns: list[Array]) -> Array:
    return pd.factorize(fingerprint(columns))[0]


def fingerprint(columns: list[Array]) -> Array:
    mixed = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        mixed = mixed * np.uint64(1_000_003) + pd.util.hash_array(np.ascontiguousarray(column))
    return mixed
