"""Curves and comparisons as netCDF files of plain numbers and text. The manual describes the format."""

import hashlib
import io
from dataclasses import fields
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeskit.errors import DataError
from bayeskit.results.comparison import Panel, Record, Row
from bayeskit.results.curve_table import CurveTable
from bayeskit.results.interval import End, Interval
from bayeskit.storage.files import write_atomically

FORMAT_VERSION = 1
CURVE_TEXT = ("target", "kind", "method", "note")
CURVE_NUMBERS = ("estimate", "se", "centre", "unit", "error")
ROW_TEXT = ("target", "paradigm", "method", "lower_status", "upper_status", "note")


def write(path: Path, result: CurveTable | Record) -> None:
    tree = _curve_tree(result) if isinstance(result, CurveTable) else _comparison_tree(result)
    tree.attrs["bayeskit_format"] = FORMAT_VERSION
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
            tree = opened.load() if version == str(FORMAT_VERSION) else None
    except Exception as error:  # The HDF5 library raises all manner of things for a damaged file.
        raise DataError(
            f"Cannot read {path}: it is damaged, or is not a netCDF file ({' '.join(str(error).split())[:120]}). "
            "Copy or save it again."
        ) from None
    if not version:
        raise DataError(f"{path} was not saved by bayeskit: it has no format version. Open it with xarray.")
    if tree is None:
        raise DataError(f"{path} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade bayeskit.")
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


def _text(values: list[Any]) -> np.ndarray:
    return np.array([value or "" for value in values], dtype=str)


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
    attrs = {"content": "curve", "is_true": int(table.is_true), **facts}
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
        intervals=intervals,
        values=tree["value"].to_numpy(),
        logs=tree["log_likelihood"].to_numpy(),
        axis=tree["axis"].to_numpy() if "axis" in tree else None,
    )


def _comparison_tree(record: Record) -> xr.DataTree:
    columns = {each.name: [getattr(row, each.name) for row in record.rows] for each in fields(Row)}
    facts = {"title": record.title, "model": record.model, "versions": record.versions, "seed": record.seed}
    groups = {
        "/": xr.Dataset(attrs={"content": "comparison", "cautions": "\n".join(record.cautions), **facts}),
        "table": xr.Dataset({name: ("row", _text(own) if name in ROW_TEXT else own) for name, own in columns.items()}),
    }
    for index, panel in enumerate(record.panels):
        variables: dict[str, Any] = {"likelihood": (("kind", "value"), np.array(list(panel.curves.values())))}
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
    columns = {each.name: tree["table"][each.name].to_numpy().tolist() for each in fields(Row)}
    for name in ("lower_status", "upper_status"):
        columns[name] = [status or None for status in columns[name]]
    rows = [Row(*values) for values in zip(*columns.values(), strict=True)]
    panels = []
    for index in range(len(tree["curves"].children) if "curves" in tree else 0):
        node = tree[f"curves/{index}"]
        panels.append(
            Panel(
                str(node.attrs["target"]),
                node["value"].to_numpy(),
                dict(zip(node["kind"].to_numpy().tolist(), node["likelihood"].to_numpy(), strict=True)),
                node["draws"].to_numpy() if "draws" in node else None,
                [row for row in rows if row.target == node.attrs["target"]],
                bool(node.attrs["is_logarithmic"]),
                bool(node.attrs["is_discrete"]),
            )
        )
    posterior: Any = tree["sampling"].copy() if "sampling" in tree else None
    if posterior is not None:
        posterior.name = None
    title, model, versions, seed, cautions = (
        str(tree.attrs[name]) for name in ("title", "model", "versions", "seed", "cautions")
    )
    return Record(title, model, tuple(cautions.splitlines()), versions, seed, rows, panels, posterior)
