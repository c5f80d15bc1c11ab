"""The statistics that hold all that the data say."""


class Sufficient(dict[str, float]):
    """Each statistic's value by its name. `sum(y) for age` is the sum of y times that coefficient's column.

    `notes` say how far each observation was reduced.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []

    def __repr__(self) -> str:
        shown = list(self.items())[:60]
        width = max((len(name) for name, _ in shown), default=0)
        lines = [f"{name:<{width}}  {value:.10g}" for name, value in shown]
        lines += [f"… and {len(self) - len(shown):,} more"] * (len(self) > len(shown))
        return "\n".join([*lines, *[""] * bool(lines), *self.notes])
