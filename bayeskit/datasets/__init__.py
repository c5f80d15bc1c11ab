"""Example data that ship with the package. `SOURCES.md` in this folder credits them."""

from pathlib import Path

import pandas as pd

from bayeskit.errors import DataError, suggestion

FOLDER = Path(__file__).parent


def example_path(name: str) -> Path:
    """The CSV file of an example data set."""
    files = {path.stem: path for path in sorted(FOLDER.glob("*.csv"))}
    if name not in files:
        raise DataError(f"There is no example named {name!r}. {suggestion(name, files)}")
    return files[name]


def example(name: str) -> pd.DataFrame:
    """An example data set, such as `birthwt`, `gehan` or `ships`. An unknown name gets the list of them."""
    return pd.read_csv(example_path(name))
