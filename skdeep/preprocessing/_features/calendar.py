"""The calendar's cycles in a column of dates. The trend is the column's own value, which is encoded as a number."""

from collections.abc import Sequence

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.time_text import DAY

#: Leap years make the calendar repeat after this many days, from 1901 to 2099.
_FOUR_YEARS = 1461
#: Each cycle's length in seconds, and the number of its harmonics that are used.
_CYCLES = {"year": (365.25 * DAY, 3), "month": (30.4375 * DAY, 3), "week": (7 * DAY, 3), "day": (DAY, 4)}


def _month_phases() -> Array:
    days = np.arange(_FOUR_YEARS).astype("M8[D]")
    months = days.astype("M8[M]")
    first, following = months.astype("M8[D]"), (months + np.timedelta64(1, "M")).astype("M8[D]")
    return (days - first) / (following - first)


#: The share of its month that has passed, for each day since 1970 modulo four years.
_MONTH_PHASES = _month_phases()


class CalendarFeatures(Record):
    """Sines and cosines of the position within each cycle. They are zero for a missing value."""

    column: int
    cycles: list[str]

    @property
    def columns(self) -> list[int]:
        return [self.column]

    @property
    def width(self) -> int:
        return len(self.feature_names(""))

    def describe(self) -> str:
        return f"cycles of the {', '.join(self.cycles)}"

    def feature_names(self, name: str) -> list[str]:
        harmonics = ((cycle, k + 1) for cycle in self.cycles for k in range(_CYCLES[cycle][1]))
        return [f"{name}_{cycle}_{wave}{k}" for cycle, k in harmonics for wave in ("cos", "sin")]

    def transform(self, columns: Columns) -> Array:
        time = np.nan_to_num(seconds := columns.numbers_of(self.column)) / DAY
        # A row for each feature, so that NumPy's inner loops are long.
        angles = np.vstack([_frequencies(cycle)[:, None] * _phase(cycle, time) for cycle in self.cycles])
        angles -= np.concatenate(list(map(_shifts, self.cycles)))[:, None]
        waves = np.cos(angles, out=angles).T
        waves[np.isnan(seconds)] = 0
        return waves

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> str:
        def fraction(x: str) -> str:
            return graph("Sub", x, graph("Floor", x))

        missing = graph("IsNaN", seconds := graph.cast(inputs[0].name, np.float64))
        time = graph("Div", graph("Where", missing, 0.0, seconds), float(DAY))
        days, waves = graph("Floor", time), []
        for cycle in self.cycles:
            if cycle == "month":
                phase = graph("Gather", _MONTH_PHASES, graph("Mod", graph.cast(days, np.int64), np.int64(_FOUR_YEARS)))
            else:
                phase = fraction(time if cycle == "day" else graph("Div", days, _CYCLES[cycle][0] / DAY))
            angles = graph("Sub", graph("Mul", graph.cast(phase, np.float32), _frequencies(cycle)), _shifts(cycle))
            waves.append(graph("Cos", angles))
        return graph("Where", missing, np.float32(0), graph.join(*waves))


def fit_calendar(column: int, seconds: Array, kind: str, is_stream: bool) -> list[CalendarFeatures]:
    """Keep the cycles that the dates cover, and that they are fine enough to show."""
    seconds = np.unique(seconds[~np.isnan(seconds)])
    span = np.ptp(seconds) if len(seconds) else 0
    is_monthly = len(seconds) > 1 and not _MONTH_PHASES[(seconds // DAY % _FOUR_YEARS).astype(int)].any()
    shown = {"year": True, "month": not is_monthly, "week": not is_monthly, "day": len(np.unique(seconds % DAY)) > 1}
    cycles = [cycle for cycle, (length, _) in _CYCLES.items() if shown[cycle] and (is_stream or span > 0.9 * length)]
    cycles = ["day"] if kind == "time" and (span or is_stream) else cycles if kind == "date" else []
    return [CalendarFeatures(column, cycles)] if cycles else []


def _phase(cycle: str, time: Array) -> Array:
    """The share of the cycle that has passed at each time, which is in days."""
    if cycle == "month":
        return _MONTH_PHASES[np.floor(time).astype(int) % _FOUR_YEARS].astype(np.float32)
    turns = time if cycle == "day" else np.floor(time) / (_CYCLES[cycle][0] / DAY)
    return (turns - np.floor(turns)).astype(np.float32)


def _frequencies(cycle: str) -> Array:
    return (2 * np.pi * np.arange(1, _CYCLES[cycle][1] + 1).repeat(2)).astype(np.float32)


def _shifts(cycle: str) -> Array:
    return np.tile(np.array([0, np.pi / 2], np.float32), _CYCLES[cycle][1])
