"""The outlier detector."""

import itertools
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OutlierMixin

from skdeep._algorithms import Head, Objective
from skdeep._algorithms.normal import conditional_moments, fit_normal
from skdeep._backends import Array, Loss
from skdeep._base import FitArguments
from skdeep._base.reading import read_with_cells
from skdeep._training import History, Job, Plan, State, TrainingData, train
from skdeep._utils import parameters as p, versioned
from skdeep.denoising._base import BaseDenoiser
from skdeep.denoising._fences import far_rows, threshold
from skdeep.neural_network._ensemble import MemberTrainer
from skdeep.neural_network._network import Network
from skdeep.preprocessing._marginals import encoded_sample
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._scaling import SAMPLE_ROWS
from skdeep.preprocessing._tables.columns import Columns

#: Standard deviations. Little noise shows a row's distance from the others, and much noise how many are near it.
_NOISE_LEVELS = 0.15, 0.3, 0.6, 1.2
#: A network denoises each row under this many fixed draws of noise, and under their negations.
_DRAWS = 3
_CALIBRATION_ROWS = 500
#: Beyond this many encoded columns, no linear model fills the missing values.
_MOST_LINEAR_COLUMNS = 1024
_CONTAMINATION = p.Rule("float in (0, 0.5]", lambda value: p.FRACTION.accepts(value) and value <= 0.5)


class _Block(NamedTuple):
    """A few rows to score."""

    cells: Columns
    #: With its missing values filled.
    encoded: Array
    #: The cells whose own error does not count.
    is_unjudged: Array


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
        "than three interquartile ranges below the lower quartile, and at least 1%.",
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
        encoder, (sample, weights) = self.preprocessor_.encoder_, encoded_sample(data)
        given = encoder.restore_missing(sample)
        self._normal = fit_normal(given, weights) if encoder.width <= _MOST_LINEAR_COLUMNS else None
        # A column that seldom varies is not stretched, or each of its rare values would be an outlier.
        std = self._fill(given, sample).std(axis=0, dtype=float)
        typical = np.sqrt(np.sum(std**2) / max(len(encoder.value_columns), 1))
        self._factors = (1 / np.maximum(std, typical or 1)).astype(np.float32)
        states = [self._network.initialise(rng) for _ in 2 * _NOISE_LEVELS]
        for state, noise in zip(states, np.repeat(_NOISE_LEVELS, 2).tolist(), strict=True):
            state["variation"] = {"noise": noise}
        return states

    def _make_trainer(self, data: TrainingData) -> MemberTrainer:
        return MemberTrainer(self._network, self._optimiser, Objective([Head(Loss.SQUARED)]))

    def _train(self, data: TrainingData, plan: Plan, first: bool) -> History:
        encoder, data = self.preprocessor_.encoder_, data._replace(cells=None)
        if len(encoder.indicators) and self._normal:
            blocks = (dense(data.inputs.table[i : i + 1024]) for i in range(0, data.inputs.table.shape[0], 1024))
            data = data.with_table(np.vstack([self._fill(encoder.restore_missing(x), x) for x in blocks]))
        far, scaled = far_rows(data, self._factors), data._replace(inputs=data.inputs.scaled(self._factors))
        jobs = [Job(each, scaled._replace(rows=np.setdiff1d(rows, far))) for each, rows, _ in self._halves(data.rows)]
        return train(self._make_trainer(data), jobs, plan)

    def _finish(self, data: TrainingData) -> None:
        """Measure the usual error at each level of noise, on unseen rows, and then the training rows' scores."""
        medians = []
        for state, _, unseen in self._halves(data.rows):
            blocks = self._blocks(data.cells.take(unseen[:_CALIBRATION_ROWS]))
            medians.append(np.median(np.vstack([self._errors(state, block) for block in blocks]).sum(axis=1)))
        self._usual_errors = np.reshape(medians, (-1, 2)).mean(axis=1) + 1e-6
        sample = data.sample(SAMPLE_ROWS)
        scores = -self._blame(data.cells.take(sample.rows)).sum(axis=1)
        self.offset_ = threshold(scores, sample.weights, self._value("contamination"))

    def _halves(self, rows: Array) -> Iterator[tuple[State, Array, Array]]:
        """Each network, the rows that it learns from, and the others."""
        for first, second in itertools.batched(self._states, 2, strict=True):
            order = np.random.default_rng(first["seed"]).permutation(rows)
            halves = order[: -(-len(rows) // 2)], order[len(rows) // 2 :]  # an odd row is in both
            yield from ((first, *halves), (second, *halves[::-1]))

    def _fill(self, given: Array, encoded: Array) -> Array:
        """Replace NaN by a linear model's estimate, since a median would not suit the rest of its row."""
        estimates = conditional_moments(self._normal, given)[0] if self._normal else encoded
        return np.ascontiguousarray(np.where(np.isnan(given), estimates, given), np.float32)

    def _blocks(self, columns: Columns) -> Iterator[_Block]:
        encoder = self.preprocessor_.encoder_
        for cells, encoded in encoder.transform_blocks(columns):
            given, is_unjudged = encoder.transform_with_nan(cells)
            for j in (each.column for each in encoder.schema.times if each.kind == "date"):  # time always moves on
                is_later = cells.numbers_of(j) > encoder.numbers.scaler.range[1, place := encoder.schema.place(j)]
                given[is_later, encoder.n_derived + place], is_unjudged[is_later, j] = np.nan, True
            yield _Block(cells, self._fill(given, encoded), is_unjudged)

    def _blame(self, columns: Columns) -> Array:
        return np.vstack([np.mean(list(self._larger_errors(block)), axis=0) for block in self._blocks(columns)])

    def _larger_errors(self, block: _Block) -> Iterator[Array]:
        """For each level of noise, the relative errors of whichever network restores a row worse."""
        for pair, usual in zip(itertools.batched(self._states, 2, strict=True), self._usual_errors, strict=True):
            first, second = (self._errors(state, block) / usual for state in pair)
            yield np.where((first - second).sum(axis=1, keepdims=True) > 0, first, second)

    def _errors(self, state: State, block: _Block) -> Array:
        """The mean squared error with which a network restores each cell from noise."""
        (cells, encoded, is_unjudged), encoder = block, self.preprocessor_.encoder_
        level = state["variation"]["noise"]
        noise = np.random.default_rng(round(100 * level)).standard_normal((_DRAWS, 1, encoder.width), np.float32)
        noisy = encoded * self._factors + level * np.vstack([noise, -noise])
        restored = self._run(state, noisy.reshape(-1, encoder.width)).reshape(noisy.shape) / self._factors
        mean, rest = restored.mean(axis=0), restored.var(axis=0)
        rest[:, : encoder.n_derived] += np.square(mean - encoded)[:, : encoder.n_derived]
        errors = np.where(is_unjudged, 0, encoder.squared_errors(cells, encoded, mean)) + rest @ encoder.sources
        return errors * (self._factors**2 @ encoder.sources / encoder.sources.sum(axis=0).clip(1))
