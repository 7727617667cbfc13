"""The imputer."""

from functools import partial
from typing import Any, Self

import numpy as np

from skdeep._algorithms import BLOCK_CELLS, Head, Inputs, Objective
from skdeep._algorithms.masking import Masked, with_mask
from skdeep._algorithms.normal import conditional_moments, fit_normal
from skdeep._backends import Array, Loss
from skdeep._base import FitArguments, Settings
from skdeep._training import History, Job, Plan, State, TrainingData, train
from skdeep._utils import limits, parameters as p, versioned
from skdeep.denoising._base import BaseDenoiser
from skdeep.denoising._calibration import Calibration, calibrate
from skdeep.neural_network._network import Network
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing._marginals import Marginals
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._tables.containers import as_frame

#: The linear model has a number for each pair of encoded columns.
_MOST_COLUMNS = 4096
#: The networks learn from this many cells at most, and the linear model from this many.
_TRAINING_CELLS, _LINEAR_CELLS = 16 * BLOCK_CELLS, BLOCK_CELLS
#: The share of the cells that is held out, in up to this many rows.
_HELD_OUT, _HELD_OUT_ROWS = 0.15, 4000
#: A draw fills a row's cells in this many rounds, each given the earlier ones.
_ROUNDS = 32


@versioned
@p.estimator
class AutoencoderImputer(BaseDenoiser):
    """Fill missing values, with autoencoders that have learnt to restore hidden cells.

    Their estimate is blended with a linear model's. Held-out cells decide the blend for each column.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import AutoencoderImputer
    >>> imputer = AutoencoderImputer(random_state=0).fit(load_iris().data)
    >>> imputer.transform([[4.5, 3.2, np.nan, 0.1], [6.4, 2.9, np.nan, 1.7]])[:, 2].round()
    array([1., 5.])
    """

    n_members: int = p.parameter(4, p.COUNT, "The number of networks whose estimates are averaged.", structural=True)

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored."""
        return self._fit(FitArguments(X, None, sample_weight))

    def transform(self, X: Any) -> Any:
        """Return a copy of X, of its own type and dtypes, with each missing value filled.

        A number gets its expected value, rounded in a column of integers or booleans, and a category the likeliest
        one. Text and identifiers stay missing unless some value is common. A row's result depends on no other row.
        """
        columns, _ = self._columns(X)
        filled = self.preprocessor_.encoder_.impute(X, columns, lambda given: self._encode(self._estimate(given)[0]))
        # A model that was fitted to an array knows a frame's columns by other names.
        return np.asarray(filled) if self.preprocessor_._library is None and as_frame(filled) is not None else filled

    def draw(self, X: Any, n_draws: int = 5, *, random_state: Any = None) -> list[Any]:
        """Return `n_draws` copies of X, whose missing values are drawn at random, given the rest of their row.

        Their differences show how uncertain the values are. `random_state` defaults to the model's.
        """
        p.check_arguments(n_draws=(n_draws, p.COUNT))
        (columns, _), rng = self._columns(X), np.random.default_rng(self._draw_seed(random_state))
        limits.check_memory(8 * int(n_draws) * columns.numbers.shape[0] * self.n_features_in_, f"n_draws={n_draws}")
        return [self.preprocessor_.encoder_.impute(X, columns, partial(self._draw, rng)) for _ in range(n_draws)]

    @property
    def _used(self) -> Array:
        """The encoded columns that the models see. Their masks take the place of the indicators."""
        return self.preprocessor_.encoder_.value_columns

    def _build_network(self, hidden_sizes: Any) -> Network:
        return Network(2 * len(self._used), hidden_sizes, 2 * len(self._used), "relu", 0.0)

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        limits.check_count(len(self._used), _MOST_COLUMNS, "For an AutoencoderImputer, X", "encoded columns")
        if not len(self._used):
            raise ValueError("No column of X has values that could fill a cell.")
        return super()._resolve_defaults(data)

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        encoder, (given, weights) = self.preprocessor_.encoder_, self._read(data, _LINEAR_CELLS)
        self._normal = fit_normal(self._linear(given), weights)
        self._marginals = Marginals().updated(encoder, data)
        std = np.sqrt(self._normal["covariance"].diagonal())
        self._scale = np.where((self._used < encoder.n_continuous) & (std > 1e-6), std, 1)
        return [self._network.initialise(rng) for _ in range(self.settings_["n_members"])]

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        rule = partial(Masked, origins=self.preprocessor_.encoder_.origins[self._used])
        return NetworkTrainer(self._network, self._optimiser, Objective([Head(Loss.SQUARED)]), rule)

    def _train(self, data: TrainingData, plan: Plan, first: bool) -> History:
        given, weights = self._read(data, _TRAINING_CELLS)
        targets = np.ascontiguousarray(np.nan_to_num(self._standardise(self._linear(given))), np.float32)
        data, jobs = data._replace(rows=np.arange(len(given)), targets=targets), []
        for states, rows in (self._tested_states, self._hold_out(given)), (self._states[1::2], given):
            inputs = Inputs(with_mask(rows[:, self._used]), weights.astype(np.float32)[:, None])
            jobs += [Job(state, data._replace(inputs=inputs)) for state in states]
        return train(self._make_trainer(data), jobs, plan)

    def _finish(self, data: TrainingData) -> None:
        """Test the networks on the held-out cells, beside a linear model that has not seen those either."""
        given, weights = self._read(data, _LINEAR_CELLS)
        seen, tested = self._hold_out(given), np.s_[:_HELD_OUT_ROWS]
        normal = fit_normal(self._linear(seen), weights)
        linear = self._standardise(conditional_moments(normal, self._linear(seen[tested]))[0])
        truth = np.where(np.isnan(seen[:, self._used]), self._standardise(self._linear(given)), np.nan)[tested]
        means, spreads = self._network_estimates(self._tested_states, seen[tested])
        origins = self.preprocessor_.encoder_.origins[self._used]
        self._calibration: Calibration = calibrate(truth, linear, means, spreads, weights[tested], origins)

    @property
    def _tested_states(self) -> list[State]:
        """The networks that learn without the held-out cells."""
        return self._states[::2]

    def _read(self, data: TrainingData, most_cells: int) -> tuple[Array, Array]:
        """Training rows with NaN for their missing values, and their weights. They always come in one random order."""
        rows = np.random.default_rng(0).permutation(data.rows)[: most_cells // len(self._used) + 1]
        given = self.preprocessor_.encoder_.restore_missing(dense(data.inputs.table[rows]))
        return given, data._replace(rows=rows).weights

    def _hold_out(self, given: Array) -> Array:
        """The rows of `_read`, with NaN for the held-out cells too. Those are the same however many rows there are."""
        rng, n = np.random.default_rng(self._states[0]["seed"]), min(len(given), _HELD_OUT_ROWS)
        is_held = rng.random((n, self.n_features_in_), np.float32) < _HELD_OUT
        return np.vstack([np.where(is_held[:, self.preprocessor_.encoder_.origins], np.nan, given[:n]), given[n:]])

    def _linear(self, given: Array) -> Array:
        """Means are taken with the tails expanded again, or a skewed column's would be too low."""
        return self.preprocessor_.encoder_.expand_tails(given)[:, self._used]

    def _standardise(self, linear: Array) -> Array:
        return (linear - self._normal["mean"]) / self._scale

    def _encode(self, standardised: Array) -> Array:
        linear = np.zeros((len(standardised), self._n_inputs))
        linear[:, self._used] = standardised * self._scale + self._normal["mean"]
        return (encoder := self.preprocessor_.encoder_).clip(encoder.compress_tails(linear))

    def _network_estimates(self, states: list[State], given: Array) -> list[Array]:
        x = with_mask(given[:, self._used])
        return np.hsplit(sum(self._run(state, x) for state in states) / np.float64(len(states)), 2)

    def _estimate(self, given: Array) -> tuple[Array, Array]:
        """Each cell's standardised mean and spread."""
        linear = self._standardise(conditional_moments(self._normal, self._linear(given))[0])
        means, spreads = self._network_estimates(self._states, given)
        return self._calibration.blend(means, linear), spreads

    def _draw(self, rng: np.random.Generator, given: Array) -> Array:
        encoder, given = self.preprocessor_.encoder_, given.copy()
        rounds = rng.permutation(self.n_features_in_)[encoder.origins] % _ROUNDS
        for number in range(_ROUNDS):
            is_due = np.isnan(given) & (rounds == number) & (np.arange(encoder.width) >= encoder.n_derived)
            if len(rows := np.flatnonzero(is_due.any(axis=1))):
                means, spreads = self._estimate(given[rows])
                draws, means = self._encode(means + self._calibration.draw_errors(spreads, rng)), self._encode(means)
                draws = encoder.draw_categories(self._marginals.draw_flags(draws, means, rng), means, rng)
                given[rows] = np.where(is_due[rows], draws, given[rows])
        return given
