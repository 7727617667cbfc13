"""The Boltzmann machine, with connections within its layers."""

from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from skdeep._algorithms import Dense, Layer, evaluate, reading
from skdeep._algorithms.energy import boltzmann
from skdeep._algorithms.energy.boltzmann import Machine
from skdeep._algorithms.energy.chains import CHAINS_AT_ONCE
from skdeep._algorithms.energy.units import Units
from skdeep._backends import Activation, Array, Backend, Optimiser, Solver, aligned_zeros, trainable
from skdeep._base import BaseDeepEstimator, FitArguments, Settings, weights_attribute
from skdeep._training import Job, Learner, Parameters, Plan, State, TrainingData, epochs
from skdeep._training.probes import evenly_spaced, with_probe_loss
from skdeep._training.state import fixed, new_state, random_weights
from skdeep._utils import limits, parameters as p, versioned
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._tables.columns import Columns

_MOST_UNITS, _MOST_UNITS_TO_ENUMERATE = 2048, 24


@versioned
@p.estimator
class BoltzmannMachine(BaseDeepEstimator):
    """A Boltzmann machine: binary units, every pair of which is connected, within the layers too.

    Each encoded column is a visible unit, and a value between 0 and 1 is the probability that it is on.
    Other numbers are first stretched to that range, column by column.

    Examples
    --------
    >>> from skdeep import BoltzmannMachine
    >>> machine = BoltzmannMachine(0, random_state=0).fit([[0, 0, 1], [1, 1, 0]] * 20)
    >>> (machine.weights_[0] > 0).tolist()
    [False, True, False]
    """

    n_components: int = p.parameter(
        16,
        p.NATURAL,
        "The number of hidden units. With none, the machine learns only how pairs of columns go together.",
        structural=True,
        kw_only=False,
    )
    k: int = p.parameter(
        5,
        limits.STEPS_IN_AN_UPDATE,
        "Gibbs sweeps of the persistent chains in each update. More learn better.",
    )

    weights_ = weights_attribute("weights")
    intercept_ = weights_attribute("bias")

    _validation_curve = "_validation_losses", "", 1
    _attributes: ClassVar = {
        "weights_ : ndarray of shape (n_units, n_units)": "Symmetric, with a zero diagonal. Visible units come first.",
        "intercept_ : ndarray of shape (n_units,)": "The biases. States s of 0 and 1 have the energy "
        "``-s @ weights_ @ s / 2 - s @ intercept_``.",
    }

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored."""
        return self._fit(FitArguments(X, None, sample_weight))

    def transform(self, X: Any) -> Array:
        """Return each hidden unit's probability of being on, by the mean-field approximation.

        With no hidden units, return each visible unit's, given the others.
        """
        (columns, dtype), machine, width = self._columns(X), self._machine(), self._n_features_out
        blocks = self.preprocessor_.encoder_.transform_blocks(columns)
        features = [evaluate(self._backend(), machine.features, [v.clip(0, 1)], width) for _, v in blocks]
        return np.vstack(features, dtype=dtype)

    def sample(self, n_samples: int = 1, *, n_steps: int = 1000, smooth: bool = False, random_state: Any = None) -> Any:
        """Draw new rows from the model, in the original columns and units.

        Each row has a chain of its own, which takes `n_steps` Gibbs sweeps and is annealed for half of them.
        With `smooth`, each unit gives its expected value given the others, instead of a draw.
        `random_state` defaults to the model's.
        """
        p.check_arguments(n_samples=(n_samples, p.COUNT), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        self._check_fitted()
        limits.check_room_for_rows(n_samples, len(self.weights_), "n_samples")
        n_samples, n_steps = int(n_samples), int(n_steps)
        machine, seed = self._machine(), self._draw_seed(random_state)
        draw = partial(boltzmann.sample, self._backend(), machine, Units().fields(self._states[0]["fixed"]["mean"]))
        firsts = range(0, n_samples, CHAINS_AT_ONCE)
        states = np.vstack([draw(min(CHAINS_AT_ONCE, n_samples - i), n_steps, seed + i) for i in firsts])
        if smooth:
            states = evaluate(self._backend(), machine.visible_means, [states], machine.n_visible)
        else:
            self._break_ties(states, np.random.default_rng(seed))
        return self._decode(states[:, : machine.n_visible], np.float64)

    def _break_ties(self, states: Array, rng: np.random.Generator) -> None:
        """A column's units are not a group, so a draw may turn on several, or none though no category is rare."""
        for part in self.preprocessor_.encoder_.parts[1:]:
            shares, chosen = self._states[0]["fixed"]["mean"][0, part.outputs], states[:, part.outputs]
            lots = rng.random(chosen.shape) ** (1 / shares.clip(1e-9))  # each is the largest with its share
            chosen += (1 + lots) / 4 * (1 if shares.sum() > 0.999 else chosen)

    def log_likelihood(self, X: Any) -> Array:
        """Return the exact log probability of each encoded row, rounded to 0 and 1. The limit is 24 units in all."""
        (columns, _), machine = self._columns(X), self._machine()
        if machine.n_units > _MOST_UNITS_TO_ENUMERATE:
            raise ValueError(
                f"log_likelihood sums over every state, so it takes at most {_MOST_UNITS_TO_ENUMERATE} units. "
                f"This machine has {machine.n_units}. RBMTransformer can estimate the likelihood of larger models."
            )
        blocks = self.preprocessor_.encoder_.transform_blocks(columns)
        weights = np.concatenate([boltzmann.log_marginals(machine, (v > 0.5) * 1.0) for _, v in blocks])
        return weights - boltzmann.log_marginals(machine, np.zeros((1, 0)))

    def _check_range(self, columns: Columns, first: bool) -> None:
        if not first and (self.preprocessor_.scaling_["center"] == 0).all():
            self.preprocessor_.encoder_.check_near_unit_range(columns)

    def _make_preprocessor(self, X: Any) -> Preprocessor:
        return Preprocessor(self.preprocessing is not None, self.categorical_features, True, self.column_types)

    def _layer_sizes(self) -> tuple[list[int], int]:
        n_units = self._n_inputs + self.n_components
        return [n_units, n_units], n_units**2

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        if (n_units := data.inputs.width + self.n_components) > _MOST_UNITS:
            raise ValueError(
                f"The encoded columns and n_components make {n_units:,} units, but the limit is {_MOST_UNITS:,}, "
                "since they are drawn one at a time. RBMTransformer has no limit."
            )
        batch_size = self._value("batch_size", int(np.clip(data.n_rows // 100, 32, 64)))
        return {
            "alpha": 0.0,
            "batch_size": batch_size,
            "learning_rate": min(0.5, 2 / n_units**0.5),
            "max_iter": epochs(data.n_rows, batch_size, 50 * self.k * n_units**2, usual=30, fewest_steps=2000),
        }

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        state, n_visible, n_units = new_state(rng), self._n_inputs, self._n_inputs + self.n_components
        sample = evenly_spaced(data.rows, 1000)
        state["fixed"]["mean"] = mean = np.full((1, n_units), 0.5, np.float32)
        mean[0, :n_visible] = data.inputs.table[sample].astype(float).mean(axis=0)
        # Only the hidden units need to be told apart.
        weights = random_weights(rng, (n_units, n_units), n_units**-0.5)
        weights[:, :n_visible] = weights[n_visible:] = 0
        weights += weights.T
        bias = (Units().fields(mean, len(sample)) - mean @ weights.astype(float))[0]
        state["weights"], state["chains"]["states"] = {"weights": weights, "bias": bias}, aligned_zeros((0, n_units))
        return [state]

    def _make_trainer(self, data: TrainingData) -> _Trainer:
        self._machine()  # the weights may have been edited
        return _Trainer(Optimiser(Solver.SGD, decay=self.settings_["alpha"]), self.k)

    def _machine(self) -> Machine:
        parameters, n_units = Parameters(self._states[0]), self._n_inputs + self.settings_["n_components"]
        weights, bias = parameters("weights"), parameters("bias")
        if (weights.value.shape, bias.value.shape) != ((n_units, n_units), (1, n_units)):
            raise ValueError(f"weights_ and intercept_ must keep their shapes, for {n_units} units.")
        if weights.value.diagonal().any() or not np.allclose(weights.value, weights.value.T):
            raise ValueError("weights_ must be symmetric, with a zero diagonal.")
        return Machine(weights, bias, self._n_inputs)

    def _feature_layers(self) -> list[Layer]:
        """The direct weights of the features, for their names and plots. `transform` also heeds the others."""
        weights = self.weights_[: self._n_inputs]
        units = np.s_[self._n_inputs if self.settings_["n_components"] else 0 :]
        return [Dense(fixed(weights[:, units]), fixed(self.intercept_[units]), Activation.LOGISTIC)]


class _Trainer(NamedTuple):
    optimiser: Optimiser
    k: int

    def learner(self, job: Job, plan: Plan, backend: Backend) -> Learner:
        (state, data), parameters = job, Parameters(job.state, self.optimiser)
        mean, chains, inputs = state["fixed"]["mean"], state["chains"]["states"], data.inputs
        more = mean.repeat(max(0, plan.batch_size - len(chains)), axis=0)
        chains = state["chains"]["states"] = trainable(np.vstack([chains, more]))
        machine, backend = Machine(parameters("weights"), parameters("bias"), inputs.width), reading(inputs, backend)
        roots = inputs._replace(weights=None if inputs.weights is None else np.sqrt(inputs.weights))
        learn = backend.compile(partial(boltzmann.learn, machine, self.optimiser, mean, chains, self.k, roots))
        run = with_probe_loss(learn, backend, partial(boltzmann.reconstruct, machine, inputs), data.rows)
        return Learner(run, data.rows, [machine.weights.value, machine.bias.value], state)
