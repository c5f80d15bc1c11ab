"""A file as people really save it gives the clean file's result, or a message that names the cause."""

import pandas as pd
import pytest

import bayeskit as bk

CLEAN = "y,dose,site,year\n1.5,0,a,1\n2.25,1,None,2\n2.5,2,a,1\n4.75,3,None,1\n4,4,a,2\n6.5,5,None,2\n"
VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "upper-case header": CLEAN.replace("y,dose,site", "Y,DOSE,Site"),
    "empty rows": "\n" + CLEAN.replace("2.5,", "\n,,,\n2.5,") + ",,,\n",
    "title": "Trial 7, spring\n\n" + CLEAN,
    "padded title": "Trial 7,,,\n,,,\n" + CLEAN,
    "row names": "\n".join(f"{index or ''},{line}" for index, line in enumerate(CLEAN.splitlines())),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}
REFUSED = {
    "UTF-8": CLEAN.replace("None", "Zürich").encode("latin-1"),
    "line 4 holds '2.5g'": CLEAN.replace("2.5,", "2.5g,").encode(),
    "'dose' in 1; the first is line 3": CLEAN.replace(",1,None", ",NA,None").encode(),
    "'a', 'a.'": CLEAN.replace("0,a,", "0,a.,").encode(),
    "differ only by": CLEAN.replace("0,a,", "0,\uff41,").encode(),
    "do not line up": (CLEAN + "1,2,3,4,5\n").encode(),
    "more than one column named 'y'": CLEAN.replace("year", "y").encode(),
    "decimals or thousands": CLEAN.replace(",", "\t").replace("\t5\t", "\t1,500\t").encode(),
    "empty": b"\n",
    "no rows": b"y,dose,site,year\n",
}


def estimates(folder, content):
    path = folder / "data.csv"
    path.write_bytes(content)
    return bk.formula("y ~ dose + site + C(year)", path).fit().estimates


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_agree(variant, tmp_path):
    pd.testing.assert_series_equal(estimates(tmp_path, VARIANTS[variant].encode()), estimates(tmp_path, CLEAN.encode()))


@pytest.mark.parametrize("cause", REFUSED)
def test_the_cause_is_named(cause, tmp_path):
    with pytest.raises(bk.DataError, match=cause):
        estimates(tmp_path, REFUSED[cause])
