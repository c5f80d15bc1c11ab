"""Curves and comparisons as netCDF files of plain numbers and text. The manual describes the format."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeskit.errors import DataError
from bayeskit.results.comparison import Check, Meaning, Panel, Record, Row, Sensitivity, Statistic
from bayeskit.results.curve_table import CurveTable
from bayeskit.results.interval import End, Interval
from bayeskit.storage.files import write_atomically

# The latest of each content. A later format has only added to the earlier ones.
FORMAT_VERSIONS = {"curve": 2, "comparison": 2}
READABLE = ("1", "2")
CURVE_TEXT = ("target", "kind", "method", "note")
CURVE_NUMBERS = ("estimate", "se", "centre", "unit", "error")
TEXTS, LINES = ("title", "model", "versions", "seed", "question"), ("cautions", "rows_used", "omissions")
TABLES = {"meanings": Meaning, "statistics": Statistic, "sensitivities": Sensitivity}


def write(path: Path, result: CurveTable | Record) -> None:
    tree = _curve_tree(result) if isinstance(result, CurveTable) else _comparison_tree(result)
    # A curve that needs nothing of format 2 stays open to sites with an earlier release.
    is_plain = isinstance(result, CurveTable) and not result.is_stepped
    tree.attrs["bayeskit_format"] = 1 if is_plain else FORMAT_VERSIONS[tree.attrs["content"]]
    tree.attrs["checksum"] = _checksum(tree)
    write_atomically(path, bytes(tree.to_netcdf(engine="h5netcdf")))


def read(path: Path) -> CurveTable | Record:
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    try:
        # By name, HDF5 would share a handle with any copy that is already open, and so miss a newer file.
        with xr.open_datatree(
            io.BytesIO(path.read_bytes()), engine="h5netcdf", decode_times=False, decode_timedelta=False
        ) as opened:
            version = str(opened.attrs.get("bayeskit_format", ""))
            tree = opened.load() if version in READABLE else None
    except Exception as error:  # The HDF5 library raises all manner of things for a damaged file.
        raise DataError(
            f"Cannot read {path}: it is damaged, or is not a netCDF file ({' '.join(str(error).split())[:120]}). "
            "Copy or save it again."
        ) from None
    if not version:
        raise DataError(f"{path} was not saved by bayeskit: it has no format version. Open it with xarray.")
    if tree is None:
        raise DataError(f"{path} has format {version}, and this release reads up to {READABLE[-1]}. Upgrade bayeskit.")
    if str(tree.attrs.get("checksum")) != _checksum(tree):
        raise DataError(f"{path} is damaged or was edited: its checksum does not match. Copy or save it again.")
    try:
        return _curve(tree) if tree.attrs["content"] == "curve" else _comparison(tree)
    except (KeyError, ValueError, TypeError) as error:
        raise DataError(f"{path} is damaged: {error} is missing or wrong. Save it again.") from None


def _checksum(tree: xr.DataTree) -> str:
    """Of every name, number and text, in a form that does not depend on how a library stores them."""
    digest = hashlib.sha256()
    for node in sorted(tree.subtree, key=lambda node: node.path):
        contents: dict[Any, Any] = dict(node.to_dataset(inherit=False).variables)
        contents |= {f"@{name}": value for name, value in node.attrs.items() if name != "checksum"}
        for name in sorted(contents):
            values = np.asarray(contents[name]).ravel()
            digest.update(f"{node.path}\0{name}\0".encode())
            if values.dtype.kind in "biuf":
                digest.update(np.where(values == values, values, np.inf).astype("<f8").tobytes())
            else:
                digest.update("\0".join(map(str, values.tolist())).encode())
    return digest.hexdigest()


def _as_table(sort: type, items: Sequence[Any]) -> xr.Dataset:
    def column(name: str, kind: Any) -> np.ndarray:
        values = [getattr(item, name) for item in items]
        return (
            np.array(values, dtype=float) if kind in (float, bool) else np.array([e or "" for e in values], dtype=str)
        )

    return xr.Dataset({each.name: ("row", column(each.name, each.type)) for each in fields(sort)})


def _from_table(sort: type, table: Any) -> list[Any]:
    columns = [table[each.name].to_numpy().astype(bool if each.type is bool else object) for each in fields(sort)]
    return [sort(*values) for values in zip(*(column.tolist() for column in columns), strict=True)]


def _children(tree: xr.DataTree, name: str) -> list[Any]:
    return [tree[f"{name}/{index}"] for index in range(len(tree[name].children) if name in tree else 0)]


def _curve_tree(table: CurveTable) -> xr.DataTree:
    pieces = [(k, *piece) for k, interval in table.intervals.items() for piece in interval.ends]
    variables: dict[str, Any] = {
        "log_likelihood": ("value", table.logs),
        "k": ("piece", [k for k, *_ in pieces]),
        "limits": (("piece", "side"), [[end.value for end in ends] for _, *ends in pieces]),
        "status": (("piece", "side"), [[end.status for end in ends] for _, *ends in pieces]),
        "ends": ("side", list(table.ends)),
        "window": ("side", list(table.window)),
    }
    if table.axis is not None:
        variables["axis"] = ("value", table.axis)
    facts = {name: getattr(table, name) for name in (*CURVE_TEXT, *CURVE_NUMBERS)}
    attrs = {"content": "curve", "is_true": int(table.is_true), "is_stepped": int(table.is_stepped), **facts}
    return xr.DataTree(xr.Dataset(variables, {"value": table.values, "side": ["lower", "upper"]}, attrs))


def _curve(tree: xr.DataTree) -> CurveTable:
    pieces = zip(*(tree[name].to_numpy().tolist() for name in ("k", "limits", "status")), strict=True)
    intervals = {
        k: Interval(tuple((End(limits[0], status[0]), End(limits[1], status[1])) for _, limits, status in own))
        for k, own in groupby(pieces, lambda piece: piece[0])
    }
    facts: dict[str, Any] = {name: str(tree.attrs[name]) for name in CURVE_TEXT}
    facts |= {name: float(tree.attrs[name]) for name in CURVE_NUMBERS}
    facts |= {name: tuple(tree[name].to_numpy().tolist()) for name in ("ends", "window")}
    return CurveTable(
        **facts,
        is_true=bool(tree.attrs["is_true"]),
        is_stepped=bool(tree.attrs.get("is_stepped", False)),
        intervals=intervals,
        values=tree["value"].to_numpy(),
        logs=tree["log_likelihood"].to_numpy(),
        axis=tree["axis"].to_numpy() if "axis" in tree else None,
    )


def _comparison_tree(record: Record) -> xr.DataTree:
    facts = {name: getattr(record, name) for name in TEXTS} | {name: "\n".join(getattr(record, name)) for name in LINES}
    groups = {"/": xr.Dataset(attrs={"content": "comparison", **facts}), "table": _as_table(Row, record.rows)}
    groups |= {name: _as_table(sort, own) for name, sort in TABLES.items() if (own := getattr(record, name))}
    for index, check in enumerate(record.checks):
        arrays = {"sets": (("set", "rank"), check.sets), "seen": ("rank", check.seen)}
        groups[f"checks/{index}"] = xr.Dataset(arrays, attrs={"outcome": check.name, "holds": check.holds})
    for index, panel in enumerate(record.panels):
        heights = np.reshape(list(panel.curves.values()), (-1, len(panel.values)))
        variables: dict[str, Any] = {"likelihood": (("kind", "value"), heights)}
        if panel.draws is not None:
            variables["draws"] = ("sample", panel.draws)
        attrs = {
            "target": panel.target,
            "is_logarithmic": int(panel.is_logarithmic),
            "is_discrete": int(panel.is_discrete),
        }
        groups[f"curves/{index}"] = xr.Dataset(variables, {"kind": list(panel.curves), "value": panel.values}, attrs)
    tree = xr.DataTree.from_dict(groups)
    if record.posterior is not None:
        tree["sampling"] = record.posterior.copy()
    return tree


def _comparison(tree: xr.DataTree) -> Record:
    rows = [
        replace(row, lower_status=row.lower_status or None, upper_status=row.upper_status or None)
        for row in _from_table(Row, tree["table"])
    ]
    panels = [
        Panel(
            str(node.attrs["target"]),
            node["value"].to_numpy(),
            dict(zip(node["kind"].to_numpy().tolist(), node["likelihood"].to_numpy(), strict=True)),
            node["draws"].to_numpy() if "draws" in node else None,
            [row for row in rows if row.target == node.attrs["target"]],
            bool(node.attrs["is_logarithmic"]),
            bool(node.attrs["is_discrete"]),
        )
        for node in _children(tree, "curves")
    ]
    checks = [
        Check(str(node.attrs["outcome"]), node["sets"].to_numpy(), node["seen"].to_numpy(), str(node.attrs["holds"]))
        for node in _children(tree, "checks")
    ]
    posterior: Any = tree["sampling"].copy() if "sampling" in tree else None
    if posterior is not None:
        posterior.name = None
    facts: dict[str, Any] = {name: str(tree.attrs.get(name, "")) for name in TEXTS}
    facts |= {name: tuple(str(tree.attrs.get(name, "")).splitlines()) for name in LINES}
    facts |= {name: _from_table(sort, tree[name]) for name, sort in TABLES.items() if name in tree}
    return Record(rows=rows, panels=panels, posterior=posterior, checks=checks, **facts)
