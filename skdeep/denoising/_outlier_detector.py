"""The outlier detector."""

import itertools
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from skdeep._algorithms import Head, Objective
from skdeep._backends import Array, Loss
from skdeep._base import FitArguments
from skdeep._base.reading import read_with_cells
from skdeep._training import History, Job, Plan, State, TrainingData, train
from skdeep._utils import parameters as p, versioned
from skdeep.denoising._base import BaseDenoiser
from skdeep.neural_network._ensemble import MemberTrainer
from skdeep.neural_network._network import Network
from skdeep.preprocessing._marginals import encoded_sample
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._scaling import sample_rows
from skdeep.preprocessing._tables.columns import Columns

#: Standard deviations. Little noise shows a row's distance from the others, and much noise how many are near it.
_NOISE_LEVELS = 0.15, 0.3, 0.6, 1.2
#: A network denoises each row under this many fixed draws of noise, and under their negations.
_DRAWS = 3
_CALIBRATION_ROWS = 500
#: A cell is far out at this many standard deviations. Training leaves out up to this share of the rows for that.
_FAR, _MOST_LEFT_OUT = 4.5, 0.05
_CONTAMINATION = p.Rule("float in (0, 0.5]", lambda value: p.FRACTION.accepts(value) and value <= 0.5)


@versioned
@p.estimator
class AutoencoderOutlierDetector(OutlierMixin, BaseDenoiser):
    """Find the rows that denoising autoencoders restore badly, and the columns that are to blame.

    For each of four levels of noise, two networks learn from half of the rows each, and the larger of their errors
    counts. So a training row is judged by a network that has not seen it, much as a new row is.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import AutoencoderOutlierDetector
    >>> detector = AutoencoderOutlierDetector(random_state=0).fit(load_iris().data)
    >>> detector.predict([[5.0, 3.4, 1.5, 0.2], [5.0, 3.4, 1.5, 2.0]])
    array([ 1, -1])
    """

    contamination: float | str = p.parameter(
        "auto",
        _CONTAMINATION | p.AUTO,
        "The share of the training rows that predict calls outliers. 'auto' instead takes those whose score is more "
        "than 1.5 interquartile ranges below the lower quartile.",
    )

    _attributes: ClassVar = {"offset_ : float": "The score below which a row is an outlier."}

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored."""
        return self._fit(FitArguments(X, None, sample_weight), read_with_cells)

    def transform(self, X: Any) -> Array:
        """Return how much each cell of X is to blame. A row's sum is its `score_samples`, negated."""
        columns, dtype = self._columns(X)
        return self._blame(columns).astype(dtype)

    def score_samples(self, X: Any) -> Array:
        """Return each row's score. It is about -1 for a typical row, and lower for an abnormal one."""
        return -self._blame(self._columns(X)[0]).sum(axis=1)

    def decision_function(self, X: Any) -> Array:
        """Return `score_samples` less ``offset_``, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Return -1 for each outlier, and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _build_network(self, hidden_sizes: Any) -> Network:
        return Network(self._n_inputs, hidden_sizes, self._n_inputs, "relu", 0.0)

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        std = encoded_sample(data).std(axis=0, dtype=float)
        # A column that seldom varies is not stretched, or each of its rare values would be an outlier.
        self._factors = (1 / np.maximum(std, np.sqrt(np.mean(std**2)) or 1)).astype(np.float32)
        states = [self._network.initialise(rng) for _ in 2 * _NOISE_LEVELS]
        for state, noise in zip(states, np.repeat(_NOISE_LEVELS, 2).tolist(), strict=True):
            state["variation"] = {"noise": noise}
        return states

    def _make_trainer(self, data: TrainingData) -> MemberTrainer:
        return MemberTrainer(self._network, self._optimiser, Objective([Head(Loss.SQUARED)]))

    def _train(self, data: TrainingData, plan: Plan, first: bool) -> History:
        scaled = data._replace(inputs=data.inputs.scaled(self._factors), cells=None)
        suspects = self._far_rows(data)
        jobs = [
            Job(state, scaled._replace(rows=np.setdiff1d(rows, suspects))) for state, rows, _ in self._halves(data.rows)
        ]
        return train(self._make_trainer(data), jobs, plan)

    def _far_rows(self, data: TrainingData) -> Array:
        """The rows that lie farthest out, in one column or in all. If many are alike, a network would learn them."""
        center, blocks = np.median(encoded_sample(data), axis=0), np.array_split(data.rows, len(data.rows) // 256 + 1)
        squares = (np.square((dense(data.inputs.table[rows]) - center) * self._factors) for rows in blocks)
        cells, totals = np.hstack([[each.max(axis=1), each.sum(axis=1)] for each in squares])
        lower, upper = np.quantile(totals, [0.25, 0.75])
        excess = np.maximum(cells / _FAR**2, totals / max(upper + 3 * (upper - lower), _FAR**2))
        farthest = np.argsort(-excess, kind="stable")[: int(_MOST_LEFT_OUT * len(excess))]
        return data.rows[farthest[excess[farthest] > 1]]

    def _finish(self, data: TrainingData) -> None:
        """Measure the usual error at each level of noise, on unseen rows, and then the training rows' scores."""
        medians = []
        for state, _, unseen in self._halves(data.rows):
            blocks = self.preprocessor_.encoder_.transform_blocks(data.cells.take(unseen[:_CALIBRATION_ROWS]))
            medians.append(np.median(np.vstack([self._errors(state, *block) for block in blocks]).sum(axis=1)))
        self._usual_errors = np.reshape(medians, (-1, 2)).mean(axis=1) + 1e-6
        rows = data.rows[sample_rows(len(data.rows))]
        scores, weights = -self._blame(data.cells.take(rows)).sum(axis=1), data._replace(rows=rows).weights
        self.offset_ = _threshold(scores, weights, self._value("contamination"))

    def _halves(self, rows: Array) -> Iterator[tuple[State, Array, Array]]:
        """Each network, the rows that it learns from, and the others."""
        for first, second in itertools.batched(self._states, 2, strict=True):
            order = np.random.default_rng(first["seed"]).permutation(rows)
            halves = order[: -(-len(rows) // 2)], order[len(rows) // 2 :]  # an odd row is in both
            yield from ((first, *halves), (second, *halves[::-1]))

    def _blame(self, columns: Columns) -> Array:
        blocks = []
        for block in self.preprocessor_.encoder_.transform_blocks(columns):
            blocks.append(0)
            for pair, usual in zip(itertools.batched(self._states, 2, strict=True), self._usual_errors, strict=True):
                first, second = (self._errors(state, *block) / usual for state in pair)
                blocks[-1] += np.where((first - second).sum(axis=1, keepdims=True) > 0, first, second)
        return np.vstack(blocks) / len(_NOISE_LEVELS)

    def _errors(self, state: State, cells: Columns, encoded: Array) -> Array:
        """The mean squared error with which a network restores each cell from noise."""
        encoder, level = self.preprocessor_.encoder_, state["variation"]["noise"]
        noise = level * np.random.default_rng(round(100 * level)).standard_normal(
            (_DRAWS, 1, encoder.width), np.float32
        )
        noisy = encoded * self._factors + np.vstack([noise, -noise])
        restored = self._run(state, noisy.reshape(-1, encoder.width)).reshape(noisy.shape) / self._factors
        mean, rest = restored.mean(axis=0), restored.var(axis=0)
        rest[:, : encoder.n_derived] += np.square(mean - encoded)[:, : encoder.n_derived]
        scale = self._factors**2 @ encoder.sources / encoder.sources.sum(axis=0).clip(1)
        return (encoder.squared_errors(cells, encoded, mean) + rest @ encoder.sources) * scale


def _threshold(scores: Array, weights: Array, contamination: float | None) -> float:
    order = scores.argsort()
    middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    lower, upper, chosen = np.interp([0.25, 0.75, contamination or 0], middles, scores[order])
    return float(chosen if contamination else lower - 1.5 * (upper - lower))
