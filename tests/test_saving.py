"""Saved curves and comparisons, and pooling across studies."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayeskit as bk

FIXTURES = Path(__file__).parent / "saved"
TIMES = [70, 11, 66, 5, 20, 4, 35, 40, 29, 8]


def two_arms(events, trials=(12, 12)):
    return bk.formula("died ~ treated", {"died": events, "n": trials, "treated": [0, 1]}, "binomial", trials="n")


CURVES = {
    "regular": lambda: two_arms([5, 2]).likelihood("treated", kind="conditional"),
    "estimate at zero": lambda: two_arms([5, 0]).likelihood("exp(treated)"),
    "infinite estimate": lambda: two_arms([5, 0]).likelihood("treated"),
    "level": lambda: two_arms([0, 0]).likelihood("treated"),
    "bounded": lambda: two_arms([5, 2]).likelihood("average(treated=1) - average(treated=0)"),
    "two modes": lambda: bk.Model(y=bk.Cauchy(bk.real("m"), 1).observe([-10, 10])).likelihood("m"),
    "two rays": lambda: bk.Model(
        x=bk.Normal(bk.real("a"), 1).observe(3), y=bk.Normal(bk.real("b"), 1).observe(0.5)
    ).likelihood("a / b"),
    "edge": lambda: bk.Model(y=bk.Uniform(0, bk.positive("θ <b>")).observe(TIMES)).likelihood("θ <b>"),
    "integer": lambda: bk.Model(y=bk.HyperGeometric(100, bk.integer("D", 0, 100), 20).observe(5)).likelihood("D"),
    "modified": lambda: bk.formula("y ~ 1", {"y": TIMES}).likelihood("sigma", kind="modified"),
}


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_comes_back_whole(name, tmp_path):
    curve = CURVES[name]()
    loaded = bk.load(curve.save(tmp_path / "curve.nc"))
    for field in ("target", "kind", "is_true", "estimate", "se"):
        np.testing.assert_equal(getattr(loaded, field), getattr(curve, field))
    assert loaded.interval() == curve.interval()
    assert np.ravel(loaded.interval(20).pieces) == pytest.approx(np.ravel(curve.interval(20).pieces), rel=1e-5)
    assert loaded.interval(20).status == curve.interval(20).status
    values = loaded.to_xarray()["value"].to_numpy()
    assert loaded(values) == pytest.approx(curve(values), abs=2e-6)
    assert bk.load(loaded.save(tmp_path / "again.nc")).method == loaded.method
    with xr.open_dataset(tmp_path / "curve.nc") as plain:
        assert plain.attrs["bayeskit_format"] == 1 and plain.attrs["target"] == curve.target
        assert plain["log_likelihood"].dims == ("value",)


def test_a_saved_curve_refuses_what_it_does_not_hold(tmp_path):
    curve = bk.Model(y=bk.Normal(bk.real("mu"), 1).observe(0)).likelihood("mu")
    loaded = bk.load(curve.save(tmp_path / "curve.nc"))
    assert "from -10 to 10" in loaded.method and "measured error" in loaded.method
    for beyond in (lambda: loaded(11), lambda: loaded.interval(1e30)):
        with pytest.raises(bk.NotApplicableError, match="within="):
            beyond()
    far = bk.Model(y=bk.Normal(bk.real("mu"), 0.1).observe(14)).likelihood("mu")
    with pytest.raises(bk.NotApplicableError, match="within="):
        bk.combine([loaded, far])
    wide = curve.save(tmp_path / "wide.nc", within=(-20, 20))
    assert bk.combine([wide, far]).estimate == pytest.approx(1400 / 101, abs=1e-5)


@pytest.mark.parametrize("kind", ["profile", "conditional"])
@pytest.mark.parametrize("target", ["treated", "exp(treated)"])
def test_sites_pool_without_sharing_rows(kind, target, tmp_path):
    tables = [([5, 0], [12, 12]), ([9, 4], [40, 38]), ([0, 1], [7, 9]), ([130, 85], [900, 910])]
    curves = [two_arms(*table).likelihood(target, kind=kind) for table in tables]
    rows = pd.concat(two_arms(*table).data.assign(site=site) for site, table in enumerate(tables))
    together = bk.formula("died ~ treated + strata(site)", rows, "binomial", trials="n").likelihood(target, kind=kind)
    paths = [curve.save(tmp_path / f"{site}.nc") for site, curve in enumerate(curves)]
    for pooled in (bk.combine(curves), bk.combine(paths), bk.load(bk.combine(paths).save(tmp_path / "all.nc"))):
        found = [pooled.estimate, *pooled.interval(), *pooled.interval(100)]
        assert found == pytest.approx([together.estimate, *together.interval(), *together.interval(100)], abs=1e-6)
        assert pooled.se == pytest.approx(together.se, rel=1e-4)
        assert (pooled.kind, pooled.is_true) == (kind, kind == "conditional")


def test_pooling_irregular_curves():
    none = bk.combine([two_arms([5, 0]).likelihood("exp(treated)"), two_arms([2, 0]).likelihood("exp(treated)")])
    assert none.estimate == 0 and none.interval().status == ("boundary", "crossed")
    halves = [
        bk.Model(y=bk.Uniform(0, bk.positive("end")).observe(half)).likelihood("end") for half in (TIMES[:4], TIMES[4:])
    ]
    assert [bk.combine(halves).estimate, *bk.combine(halves).interval()] == pytest.approx([70, 70, 86.180109])
    assert bk.combine([CURVES["integer"]()] * 2).interval(64) == CURVES["integer"]().interval(8)
    with pytest.raises(bk.ModelError, match="different scales"):
        bk.combine([CURVES["regular"](), CURVES["estimate at zero"]()])


def test_a_comparison_comes_back_whole(tmp_path):
    result = two_arms([5, 0]).compare(["exp(treated)", "Intercept"], seed=1)
    loaded = bk.load(result.save(tmp_path / "result.nc"))
    pd.testing.assert_frame_equal(loaded.table, result.table)
    xr.testing.assert_identical(loaded.posterior, result.posterior)
    assert repr(loaded) == repr(result)
    assert loaded.save(tmp_path / "after.html").read_text() == result.save(tmp_path / "before.html").read_text()
    with xr.open_datatree(tmp_path / "result.nc") as plain:
        assert plain["table"]["method"].values.tolist() == result.table.method.tolist()


def test_files_of_format_1_open():
    """These files are never to be written again: every release must read them as they are."""
    curve, fresh = bk.load(FIXTURES / "curve_1.nc"), CURVES["estimate at zero"]()
    assert (curve.target, curve.kind, curve.estimate) == ("exp(treated)", "profile", 0)
    assert curve([0, 0.1, 1]) == pytest.approx(fresh([0, 0.1, 1]), abs=1e-6)
    assert tuple(curve.interval()) == pytest.approx((0, 0.35924), abs=1e-5)
    assert bk.load(FIXTURES / "integer_curve_1.nc").interval(100) == CURVES["integer"]().interval(100)
    result = bk.load(FIXTURES / "comparison_1.nc")
    assert result.table.method.tolist() == ["profile", "conditional", "mcmc", "wald"]
    assert result.table.upper[1] == pytest.approx(0.39051, abs=1e-5)
    assert result.posterior["posterior"]["treated"].shape == (2, 100) and len(result.plot().axes) == 1


def test_a_step_function_of_format_2_opens():
    saved, fresh = bk.load(FIXTURES / "stepped_curve_2.nc"), bk.empirical([3, 1, 4, 1, 5, 9, 2, 6, 5, 3]).likelihood()
    values = np.arange(0, 10, 0.5)
    assert saved(values) == pytest.approx(fresh(values))
    assert (saved.estimate, saved.interval(5), saved.method) == (3, fresh.interval(5), fresh.method)


@pytest.mark.parametrize(("version", "words"), [(1, "Sampler diagnostics"), (2, "Prior sensitivity")])
def test_each_format_gives_a_report(version, words, tmp_path):
    result = bk.load(FIXTURES / f"comparison_{version}.nc")
    again = bk.load(result.save(tmp_path / "again.nc"))
    page = again.save(tmp_path / "report.html").read_text()
    assert words in page and "of the best support" in page and ("Does it help?" in page) == (version == 2)
    pd.testing.assert_frame_equal(again.table, result.table)


def test_damage_gets_a_clear_error(tmp_path):
    whole, path = (FIXTURES / "curve_1.nc").read_bytes(), tmp_path / "damaged.nc"
    value = bk.load(FIXTURES / "curve_1.nc")._shape.table.logs[20].tobytes()
    for content in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2], whole.replace(value, np.float64(-1).tobytes())):
        path.write_bytes(content)
        with pytest.raises(bk.DataError, match=r"damaged\.nc.* damaged"):
            bk.load(path)
    for attrs, message in (({}, "not saved by bayeskit"), ({"bayeskit_format": 3}, "Upgrade")):
        xr.Dataset(attrs=attrs).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(bk.DataError, match=message):
            bk.load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = CURVES["integer"]().save(tmp_path / "curve.nc")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bk.ModelError, match="No space"):
        CURVES["regular"]().save(path)
    assert list(tmp_path.iterdir()) == [path] and bk.load(path).target == "D"


def test_pooling_keeps_every_piece():
    def cauchy(y):
        return bk.Model(y=bk.Cauchy(bk.real("m"), 1).observe(y)).likelihood("m")

    for first, second in (([0.7, 0.5], [-12.5, -13]), ([-10, 10.5], [-10, 10.5]), ([0], [5.6])):
        pooled, together = bk.combine([cauchy(first), cauchy(second)]), cauchy(first + second)
        for k in (2, 8):
            assert np.ravel(pooled.interval(k).pieces) == pytest.approx(np.ravel(together.interval(k).pieces))


def test_a_wide_range_is_kept_true_and_a_file_is_read_afresh(tmp_path):
    paths = [tmp_path / "a.nc", tmp_path / "b.nc"]
    CURVES["integer"]().save(paths[1])
    with xr.open_datatree(paths[1]):
        for path, y in zip(paths, (0, 80), strict=True):
            bk.Model(y=bk.Normal(bk.real("mu"), 1).observe(y)).likelihood("mu").save(path, within=(-100, 100))
        assert tuple(bk.combine(paths).interval()) == pytest.approx(
            40 + np.sqrt(np.log(8)) * np.array([-1, 1]), abs=1e-4
        )
