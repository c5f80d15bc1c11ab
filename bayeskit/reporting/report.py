"""The comparison as one HTML file that needs nothing else."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import matplotlib
from matplotlib.figure import Figure

from bayeskit.reporting import text
from bayeskit.reporting.checks import draw_check, draw_rates
from bayeskit.reporting.forest import draw_forest, forests
from bayeskit.reporting.pages import embedded, panel_picture, template
from bayeskit.reporting.plots import CURVE_STYLES, PANEL_SIZE
from bayeskit.reporting.readings import readings, title_of
from bayeskit.results.comparison import Check, Record

if TYPE_CHECKING:
    import xarray

MOST_SUMMARISED = 60
MOST_TRACED = 8
MOST_READ = 12


@dataclass(frozen=True)
class Diagnostics:
    run: str
    problems: str
    header: list[str]
    rows: list[list[str]]
    left_out: int
    traces: str


def render(record: Record) -> str:
    titles = {each.target: title_of(each) for each in record.meanings}
    forest_pictures = []
    for forest in forests(record.rows, record.meanings):
        draw_forest((figure := Figure(forest.size, layout="constrained")).add_subplot(), forest)
        forest_pictures.append(embedded(figure))
    found = readings(record.rows, record.meanings)
    return template("report").render(
        record=record,
        readings=found[:MOST_READ],
        unread=len(found) - MOST_READ,
        forests=forest_pictures,
        pictures=[(e.target, panel_picture(replace(e, target=titles.get(e.target, e.target)))) for e in record.panels],
        checks=[(each.name, _check_picture(each)) for each in record.checks],
        diagnostics=None if record.posterior is None else _diagnostics(record.posterior),
    )


def _check_picture(check: Check) -> str:
    figure = Figure(PANEL_SIZE, layout="constrained")
    if check.holds == "rates":
        draw_rates(figure.add_subplot(), check.name, check.sets, check.seen)
    else:
        draw_check(figure.add_subplot(), check.name, check.sets, check.seen, check.holds == "counts", "posterior")
    return embedded(figure)


def _diagnostics(tree: "xarray.DataTree") -> Diagnostics:
    import arviz as az
    from matplotlib import pyplot

    posterior = tree["posterior"].to_dataset()
    # Each group's own effect is checked with the rest, and would crowd out the parameters.
    effects = [name for name in posterior if str(posterior[name].dims[-1]).endswith("_level")]
    total = sum(
        values[0, 0].size
        for name, values in posterior.items()
        if str(name).removesuffix("_z") == name or name not in effects
    )
    posterior = posterior.drop_vars(effects) if len(effects) < len(posterior) else posterior
    summary = az.summary(_first_elements(posterior, MOST_SUMMARISED), kind="all", round_to="none")
    columns = {"mean": text.number, "sd": text.number, "mcse_mean": lambda value: text.number(value, 2)}
    columns |= {"ess_bulk": "{:,.0f}".format, "ess_tail": "{:,.0f}".format, "r_hat": "{:.3f}".format}
    rows = [[str(name), *(show(row[column]) for column, show in columns.items())] for name, row in summary.iterrows()]
    traced = _first_elements(posterior, MOST_TRACED)
    count = sum(values[0, 0].size for values in traced.values())
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        layout = {"figsize": (9.0, 1.7 * ((count + 1) // 2)), "layout": "constrained"}
        visuals = {"trace": {"linewidth": 0.4, "alpha": 0.6}, "title": {"size": 9}, "xlabel": False}
        colours = [CURVE_STYLES[chain % len(CURVE_STYLES)][0] for chain in range(posterior.sizes["chain"])]
        plot = az.plot_trace(
            traced, backend="matplotlib", col_wrap=2, color=colours, visuals=visuals, figure_kwargs=layout
        )
        figure = plot.viz["figure"].item()
        traces = embedded(figure, dpi=110)
    pyplot.close(figure)
    divergences = int(tree["sample_stats"]["diverging"].sum())
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    run = f"{chains} chains of {draws:,} NUTS draws, with {divergences:,} divergences."
    if "sampler" in tree.attrs and "energy" not in tree["sample_stats"]:
        run = f"{chains} chains of {draws:,} draws by PyMC's {tree.attrs['sampler']} sampler."
    elif "energy" not in tree["sample_stats"]:
        run = f"{chains * draws:,} independent draws from the exact posterior."
    return Diagnostics(run, tree.attrs["sampling_problems"], ["", *columns], rows, total - len(rows), traces)


def _first_elements(posterior: "xarray.Dataset", most: int) -> "xarray.Dataset":
    names = []
    cuts: dict[Hashable, slice] = {}
    for name, values in posterior.items():
        if most > 0:
            names.append(name)
            cuts |= {dimension: slice(most) for dimension in values.dims[2:]}
            most -= values[0, 0].size
    return posterior[names].isel(cuts)
