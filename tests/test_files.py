"""A file as people really save it gives the clean file's result, or a message that names the cause."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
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
    "old Mac": CLEAN.replace("\n", "\r"),
    "quoted decimal commas": CLEAN.replace("1.5,", '"1,5",')
    .replace("2.25,", '"2,25",')
    .replace("2.5,", '"2,5",')
    .replace("4.75,", '"4,75",')
    .replace("6.5,", '"6,5",'),
    "invisible marks": CLEAN.replace("0,a,", "0,\u200ba\xa0,"),
    "row names": "\n".join(f"{index or ''},{line}" for index, line in enumerate(CLEAN.splitlines())),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}
REFUSED = {
    "CSV UTF-8": CLEAN.replace("None", "Ѓубре").encode("cp1251"),
    "'a b', 'ab'": CLEAN.replace(",a,", ",ab,").replace("0,ab,", "0,a b,").encode(),
    "line 4 holds '2.500'": CLEAN.replace(",", ";").replace(".", ",").replace("\n2,5;2;", "\n2,5;2.500;").encode(),
    "dates as text": CLEAN.replace(",a,", ",01/02/2024,").replace("None", "03/02/2024").encode(),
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


ACCENTED = "y;dose (µg);région\n1,5;0;Zürich\n2,25;1;São Paulo\n2,5;2;Zürich\n4,75;3;São Paulo\n4;4;Zürich\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-32", "decomposed"])
def test_accents_and_spaces_in_any_usual_encoding(encoding, tmp_path):
    is_decomposed = encoding == "decomposed"
    (path := tmp_path / "data.txt").write_bytes(
        unicodedata.normalize("NFD", ACCENTED).encode() if is_decomposed else ACCENTED.encode(encoding)
    )
    model = bk.formula("y ~ `dose (µg)` + Région", path)
    design = np.array([np.ones(5), np.arange(5), [1, 0, 1, 0, 1]]).T
    assert list(model.fit().estimates[:3]) == pytest.approx(np.linalg.lstsq(design, [1.5, 2.25, 2.5, 4.75, 4])[0])
    assert list(model.fit().estimates.index[1:3]) == ["dose (µg)", "Région[T.Zürich]"]
    assert model.likelihood("2 * `dose (µg)`").estimate == pytest.approx(1.5)


def test_what_is_ambiguous_can_be_stated(tmp_path):
    (path := tmp_path / "data.csv").write_bytes('город,n,cost\nОмск,"1,500","1,250.5"\nТула,2,3\n'.encode("cp1251"))
    frame = bk.read(path, encoding="cp1251", decimal=".")
    assert frame.to_dict("list") == {"город": ["Омск", "Тула"], "n": [1500, 2], "cost": [1250.5, 3]}
    assert bk.read(path, encoding="cp1251", decimal=",").n.tolist() == [1.5, 2]
    # A column that the model does not use may stay ambiguous.
    assert bk.formula("COST ~ 1", bk.read(path, encoding="cp1251")).fit().estimates.iloc[0] == pytest.approx(626.75)


def in_a_sheet(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Trial 7"]]).to_excel(book, sheet_name="Notes", header=False, index=False)
        pd.DataFrame([["Spring results"]]).to_excel(book, sheet_name="Data", header=False, index=False)
        frame.to_excel(book, sheet_name="Data", na_rep="NA", startrow=2, startcol=1, index=False)


WRITERS = {
    "xlsx": in_a_sheet,
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(suffix, tmp_path, births):
    births = births.assign(age=births.age.mask(births.index == 3), race=births.race.mask(births.index == 5))
    WRITERS[suffix](
        births.rename(columns=str.upper), path := tmp_path / f"births.{suffix.upper()}".replace("XLSX", "xlsx")
    )
    fits = [bk.formula("low ~ age + race + C(ftv)", each, "bernoulli", missing="drop") for each in (path, births)]
    with pytest.warns(bk.EstimateWarning):
        pd.testing.assert_series_equal(fits[0].fit().estimates, fits[1].fit().estimates)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(bk.DataError, match="damaged"):
        bk.read(path)


def test_a_sheet_names_its_cells_and_its_rivals(tmp_path):
    frame = pd.DataFrame({"y": [1.5, 2, 3, 5], "x": [1, "two", 3, 4]})
    in_a_sheet(frame, path := tmp_path / "data.xlsx")
    with pytest.raises(bk.DataError, match="row 5 holds 'two'"):
        bk.formula("y ~ x", path)
    with pd.ExcelWriter(path, mode="a") as book:
        frame[:1].to_excel(book, sheet_name="Later", index=False)
    with pytest.raises(bk.DataError, match="sheets 'Data', 'Later'"):
        bk.read(path)
    assert bk.read(path, sheet="Later").to_dict("list") == {"y": [1.5], "x": [1]}


def test_labelled_codes_are_a_factor_in_their_own_order(tmp_path):
    frame = pd.DataFrame({"pain": [1, 2, 3, 2], "died": [0, 1, 1, 0], "age": [30, 40, 50, 99]}, dtype=float)
    labels = {"pain": {1: "none", 2: "mild", 3: "bad"}, "died": {0: "no", 1: "yes"}, "age": {99: "refused"}}
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"age": [99]})
    read = bk.read(path)
    assert list(read.pain.cat.categories) == ["none", "mild", "bad"]
    assert (read.died.tolist(), read.age.isna().tolist()) == ([0, 1, 1, 0], [False, False, False, True])


@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars", "file"])
def test_nullable_boolean_dated_and_categorical_columns(library, tmp_path):
    rng, days = np.random.default_rng(0), np.arange(30) * 3
    plain = pd.DataFrame({"day": days + 19_723, "flag": rng.integers(0, 2, 30), "n": rng.integers(0, 9, 30)})
    plain = plain.assign(g=rng.choice(["a", "b"], 30), stay=rng.integers(1, 20, 30))
    typed = plain.astype({"flag": "boolean", "n": "Int16", "g": "category"})
    typed["day"] = [datetime.date(2024, 1, 1) + datetime.timedelta(each) for each in days.tolist()]
    typed["stay"] = pd.to_timedelta(plain.stay, unit="D")
    typed.assign(stay=plain.stay).to_csv(tmp_path / "data.csv", index=False)
    data = {
        "pandas": typed,
        "pyarrow": typed.convert_dtypes(dtype_backend="pyarrow"),
        "polars": pl.from_pandas(typed),
        "file": tmp_path / "data.csv",
    }[library]
    model = bk.formula("stay ~ day + flag + n + g", data)
    pd.testing.assert_series_equal(
        model.fit().estimates, bk.formula("stay ~ day + flag + n + g", plain).fit().estimates
    )
    assert "count in days" in repr(model.fit())


def test_categories_that_look_alike_are_not_silent():
    data = pd.DataFrame({"y": [1, 2, 4, 3.0], "gene": pd.Categorical(["AA", "Aa", "AA", "Aa"])})
    with pytest.warns(bk.DataWarning, match="'AA', 'Aa'"):
        assert len(bk.formula("y ~ gene", data).fit().estimates) == 3


def test_durations_count_in_days_as_times_of_entry_too():
    days = pd.DataFrame({"t": [5.0, 8, 13, 4, 9], "start": [1.0, 0, 6, 2, 3]})
    fit = bk.formula("t ~ 1", days.apply(pd.to_timedelta, unit="D"), "exponential", entry="start").fit()
    assert fit.estimates["Intercept"] == pytest.approx(np.log(27 / 5))


def test_measurements_with_a_unit_are_no_factor_but_a_few_doses_are():
    data = {"y": np.sin(np.arange(36)), "dose": ["5 mg", "10 mg", "20 mg"] * 12}
    assert "dose[T.5 mg]" in bk.formula("y ~ dose", data).fit().estimates
    with pytest.raises(bk.DataError, match=r"'weight'.*'60.5 kg'. Remove the unit"):
        bk.formula("y ~ weight", data | {"weight": [f"{60.5 + row % 12} kg" for row in range(36)]})
