"""Crosses: the combinations of two columns' values, or the values of one numeric column, taken as categories.

A network learns smooth interactions by itself, but not that one day of one month had a storm.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._tables.categorical import Categorical
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.inference import FEW_VALUES
from skdeep.preprocessing._tables.time_text import DAY
from skdeep.preprocessing._vocabulary import Vocabulary

_MOST_COLUMNS, _MOST_CROSSES, _SHORTLIST = 32, 6, 30
#: A network can learn fewer cells than this from its other inputs.
_FEWEST_CELLS = 64
#: The z-score that a cross needs. A needless one does harm, as the network leans on it instead of on its columns.
#: But of two columns of many categories, a network sees only the target means, and so could learn no pair itself.
_CERTAIN, _LIKELY = 4.5, 1.5
#: A number's effect is smooth if its neighbouring values have this share of its own value's z-score.
_SMOOTH = 0.8
#: A number with no more values than this has no neighbours to speak of.
_FEW_LEVELS = 4
_PRIOR_ROWS = 5.0
#: Cells are hashed to this many, a prime, while crosses are chosen.
_BUCKETS = 131_071


class Levels(Record):
    """The values of one column that recur. All others share the code 0."""

    column: int
    vocabulary: Vocabulary
    #: A number is rounded down to a multiple of this. It is 0 for a categorical column.
    unit: float

    @property
    def size(self) -> int:
        return len(self.vocabulary.keys) + 1

    def codes(self, columns: Columns) -> Array:
        categorical = _categorical(columns, self.column, self.unit)
        return self.vocabulary.find(categorical.texts)[categorical.codes] + 1

    def to_onnx(self, graph: Graph, column: Tensor, name: str) -> str:
        if self.unit:
            column = Tensor(graph("Floor", graph("Div", graph.cast(column.name, np.float64), self.unit)), np.float64, 1)
        return graph("Add", self.vocabulary.to_onnx(graph, column, name), np.int64(1))


class Cross(Record):
    levels: list[Levels]

    @property
    def columns(self) -> list[int]:
        return [each.column for each in self.levels]

    def cells(self, columns: Columns) -> Categorical:
        return Categorical.of(self.join([each.codes(columns) for each in self.levels]))

    def join(self, codes: Sequence[Array]) -> Array:
        return codes[0] * self.levels[1].size + codes[1] if codes[1:] else codes[0]

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> Tensor:
        first, *second = (each.to_onnx(graph, inputs[n], names[n]) for n, each in enumerate(self.levels))
        cells = graph("Add", graph("Mul", first, np.int64(self.levels[1].size)), *second) if second else first
        return Tensor(cells, np.int64, 1)


def find_levels(sample: Columns) -> list[Levels]:
    """The columns that a cross may have: categories, days and whole numbers, whose values mostly recur."""
    schema, found = sample.schema, list[Levels]()
    units = {each.column: float(DAY) for each in schema.times if each.kind == "date"}
    for j in np.argsort(~schema.is_categorical, kind="stable").tolist():
        unit = 0.0 if schema.is_categorical[j] else units.get(j, 1.0)
        if j in schema.text_columns or (unit == 1 and not _is_whole(sample.numbers_of(j))):
            continue
        categorical = _categorical(sample, j, unit)
        recurs = categorical.counts > 1
        if len(recurs) > 1 and recurs[categorical.codes].mean() > 0.5:
            found.append(Levels(j, Vocabulary(list(itertools.compress(categorical.texts, recurs)), not unit), unit))
        if len(found) == _MOST_COLUMNS:
            break
    return found


def choose_crosses(levels: list[Levels], sample: Columns, residuals: Array) -> list[Cross]:
    """Greedily take the crosses whose cells explain most of what a simpler model has left."""
    codes = {each.column: each.codes(sample) for each in levels}
    groups = [*([each] for each in levels if each.unit), *map(list, itertools.combinations(levels, 2))]
    candidates = [_Candidate(cross, [codes[j] for j in cross.columns]) for cross in map(Cross, groups)]
    candidates, chosen = [each for each in candidates if each.n_cells >= _FEWEST_CELLS], list[Cross]()
    while len(chosen) < _MOST_CROSSES:
        scores = np.array([each.score(residuals) for each in candidates])
        ranked = (candidates[n] for n in np.argsort(-scores, kind="stable") if scores[n] > candidates[n].threshold)
        candidates = list(itertools.islice((each for each in ranked if each.is_rough(residuals)), _SHORTLIST))
        if not candidates:
            break
        best = candidates.pop(0)
        effects = best.effects(residuals)
        residuals = residuals - effects * np.vdot(effects, residuals) / np.vdot(effects, effects)
        chosen.append(best.cross)
    return chosen


class _Candidate(NamedTuple):
    cross: Cross
    codes: list[Array]

    @property
    def n_cells(self) -> int:
        return len(np.unique(self.cross.join(self.codes)))

    @property
    def threshold(self) -> float:
        return _LIKELY if all(not each.unit and each.size > FEW_VALUES for each in self.cross.levels) else _CERTAIN

    def effects(self, residuals: Array, steps: Sequence[int] = ()) -> Array:
        """For each row, the shrunk mean residual of the other rows in its cell, or of the cells `steps` away."""
        cells, terms = self.cross.join(self.codes) % _BUCKETS, np.vstack([np.ones(len(residuals)), residuals.T])
        totals = [np.bincount(cells, each, _BUCKETS) for each in terms]
        sums = np.sum([[each[(cells + step) % _BUCKETS] for each in totals] for step in steps or [0]], axis=0)
        sums = sums if steps else sums - terms
        return (sums[1:] / (sums[0] + _PRIOR_ROWS)).T

    def score(self, residuals: Array, steps: Sequence[int] = ()) -> float:
        """The z-score of the agreement between rows and their `effects`. Each pair of rows counts twice in it."""
        products = (self.effects(residuals, steps) * residuals).sum(axis=1)
        return float(products.sum() / np.sqrt(2 * np.vdot(products, products) + 1e-30))

    def is_rough(self, residuals: Array) -> bool:
        levels, own = self.cross.levels, self.score(residuals)
        strides = [levels[1].size, 1] if levels[1:] else [1]
        ordered = (
            step for each, step in zip(levels, strides, strict=True) if each.unit and each.size > _FEW_LEVELS + 1
        )
        return all(self.score(residuals, [-step, step]) < _SMOOTH * own for step in ordered)


def _categorical(columns: Columns, position: int, unit: float) -> Categorical:
    return Categorical.of(np.floor(columns.numbers_of(position) / unit)) if unit else columns.categorical_at(position)


def _is_whole(numbers: Array) -> bool:
    """Whether all are integers that float32 holds, so that their dtype makes no difference."""
    return not ((numbers % 1 > 0) | (abs(numbers) > 2**24)).any()
