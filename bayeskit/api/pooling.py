"""Results from files, and evidence from several studies."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from bayeskit.api.comparison import Comparison
from bayeskit.api.curve import Curve
from bayeskit.api.records import Kept
from bayeskit.errors import ModelError, listing
from bayeskit.likelihood.interpolants import restored
from bayeskit.likelihood.pooling import pooled
from bayeskit.results.comparison import Record
from bayeskit.tables.frames import is_path


def load(path: str | os.PathLike[str]) -> Curve | Comparison:
    """A curve or a comparison from the `.nc` file that its `save` wrote. Nothing in the file is run."""
    if not is_path(path):
        raise ModelError(f"bk.load takes the path of a .nc file, not {type(path).__name__}.")
    from bayeskit.storage import netcdf

    saved = netcdf.read(Path(path))
    return Comparison(Kept(saved)) if isinstance(saved, Record) else Curve(restored(saved), saved.kind)


def combine(curves: Iterable[Curve | str | os.PathLike[str]], target: str | None = None) -> Curve:
    """Multiply independent studies' likelihoods for one quantity. Each keeps its own nuisance parameters.

    `curves` are curves, or the paths of saved ones. `target` names the result, and vouches that curves with
    different names and ranges are on one scale.
    """
    if not isinstance(curves, Iterable) or isinstance(curves, Mapping) or is_path(curves):
        raise ModelError("bk.combine takes a list of curves, such as bk.combine([first, second]).")
    studies, paths = [], set()
    for given in curves:
        if is_path(given):
            if Path(given).resolve() in paths:
                raise ModelError(f"{given} is listed twice, which would count its evidence twice. Remove one.")
            paths.add(Path(given).resolve())
        study = load(given) if is_path(given) else given
        if not isinstance(study, Curve):
            raise ModelError(f"bk.combine takes curves from model.likelihood(target), not a {type(study).__name__}.")
        studies.append(study)
    if not studies:
        raise ModelError("bk.combine needs at least one curve.")
    shapes, names = [study._shape for study in studies], dict.fromkeys(study.target for study in studies)
    if target is None and len(names) > 1 and len({(shape.lower == 0, shape.upper == 1) for shape in shapes}) > 1:
        raise ModelError(
            f"The curves are of {listing(names)}, whose ranges differ, so they may be on different scales. Ask each "
            "model for the same target or, if they are the same, name it with target=."
        )
    kinds = {study.kind for study in studies}
    return Curve(pooled(target or studies[0].target, shapes), kinds.pop() if len(kinds) == 1 else "combined")
