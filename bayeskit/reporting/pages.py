"""HTML for a notebook, and the parts of it that a report shares."""

import base64
import io
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from bayeskit.reporting import text
from bayeskit.results.comparison import Panel, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeskit.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals |= {"text": text, "by_target": _by_target}
    return environment.get_template(f"{name}.html.jinja")


def _by_target(rows: list[Row]) -> list[tuple[str, list[Row]]]:
    return [(target, list(own)) for target, own in groupby(rows, lambda row: row.target)]


def embedded(figure: "Figure", dpi: int = 150) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def panel_picture(panel: Panel) -> str:
    from matplotlib.figure import Figure

    from bayeskit.reporting.plots import PANEL_SIZE, draw_panel

    figure = Figure(PANEL_SIZE, layout="constrained")
    draw_panel(figure.add_subplot(), panel)
    return embedded(figure)


def _parts() -> Any:
    return template("parts").module


def comparison_table(rows: list[Row], cautions: tuple[str, ...]) -> str:
    return str(_parts().comparison(rows) + _parts().notes(cautions))


def fit_table(heading: list[str], notes: list[str], table: pd.DataFrame) -> str:
    header, rows, more = text.fit_cells(table, None)
    return str(_parts().notes(heading) + _parts().table(header, rows) + _parts().notes([*more, *notes]))


def curve_picture(caption: str, panel: Panel) -> str:
    return str(_parts().notes([caption]) + _parts().picture(panel_picture(panel), caption))
