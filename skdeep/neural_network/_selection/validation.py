"""A fit that holds rows out: to stop early, to screen columns, and to weigh the network against a linear model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from skdeep._algorithms import Dense, Layer, outputs
from skdeep._backends import Array, Backend
from skdeep._training import BUDGET, History, Job, Parameters, Plan, State, TrainingData, copy_state, fixed, train
from skdeep.neural_network._network import Network
from skdeep.neural_network._selection.blending import blend, match_totals, mean_target
from skdeep.neural_network._selection.folds import FEWEST_ROWS, Folds, effective_size, make_folds
from skdeep.neural_network._selection.links import Link
from skdeep.neural_network._selection.moments import measure
from skdeep.neural_network._selection.ridge import HeldOut, fit_ridge
from skdeep.neural_network._selection.screening import screen
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing._class_targets import ClassTargets
from skdeep.preprocessing._numeric_targets import NumericTargets

#: Averaging cancels much of what a little overfitting adds, so an ensemble's members train further.
_ENSEMBLE_TOLERANCE = 0.04
#: An automatic patience is this many updates, within these numbers of epochs.
_PATIENT_STEPS, _PATIENT_EPOCHS = 200, (3, 40)
#: The limit on epochs times rows times weights, for all the validation copies together.
_COPIES_BUDGET = BUDGET / 8
#: Of a larger table, the linear model and the screening see a sample.
_MOST_CELLS = 2**27
#: The most of the remaining time that the linear model takes.
_TIME_SHARE = 0.2
#: Blending counts in full from this many held-out rows on, and in a table of this many more than `FEWEST_ROWS`.
_ENOUGH_HELD_OUT, _ENOUGH_MORE = 50, 20


class Linear(NamedTuple):
    coef: Array
    intercept: Array

    @property
    def layer(self) -> Dense:
        return Dense(fixed(self.coef), fixed(self.intercept))


@dataclass
class Validation:
    targets: ClassTargets | NumericTargets
    #: None is "auto", for these three.
    early_stopping: bool | None
    fraction: float | None
    patience: int | None
    linear_path: bool
    screens: bool = True
    #: Whether the network serves only to predict. If not, its outputs are left alone, and "auto" stops only by X_val.
    is_discriminative: bool = True
    #: Whether there is just one fold, which is the same in every fit.
    has_fixed_fold: bool = False

    def applies_to(self, data: TrainingData) -> bool:
        by_default = self.is_discriminative or data.validation is not None
        return not data.incremental and (by_default if self.early_stopping is None else self.early_stopping)

    def folds(self, network: Network, states: Sequence[State], data: TrainingData, plan: Plan) -> Folds | None:
        if not self.applies_to(data):
            return None
        members = 1 if data.remote else len(states)  # a cluster's members all train on the same rows
        affordable = int(_COPIES_BUDGET // (plan.epochs * data.n_rows * network.n_weights))
        strata, seed = self.targets.strata(data.targets, data.rows), states[0]["seed"]
        folds = make_folds(data, strata, self.fraction, members, affordable, 0 if self.has_fixed_fold else seed)
        return folds._replace(splits=folds.splits[:1]) if folds and self.has_fixed_fold else folds

    def train(
        self, trainer: NetworkTrainer, members: list[State], data: TrainingData, plan: Plan, first: bool
    ) -> tuple[History, Linear | None]:
        """Train the members in place. Also return the linear path, if a `first` fit gives it a part in the model.

        A later fit neither screens nor blends, since it has seen the held-out rows through the linear path.
        """
        network, backend = trainer.network, plan.hardware.for_inference()
        if not (folds := self.folds(network, members, data, plan)):
            return train(trainer, [Job(member, data) for member in members], plan), None
        (splits, uses_copies), link = folds, Link.of(trainer.objective, network.n_outputs)
        validated = [copy_state(members[0]) for _ in splits] if uses_copies else members
        jobs = [Job(state, splits[n % len(splits)]) for n, state in enumerate(validated)]
        jobs += [Job(member, data) for member in members if uses_copies]

        selector = Selector(backend, link, data, splits) if first and self.is_discriminative else None
        if selector and self.linear_path:
            selector.fit_linear(plan.deadline)
        for n, (state, rows) in enumerate(jobs):
            if selector and self.screens:
                network.set_gates(state, selector.gates(n % len(splits) if rows.validation else None))

        tolerance = _ENSEMBLE_TOLERANCE if members[1:] else 0.0
        patience = self.patience or int(np.clip(_PATIENT_STEPS * plan.batch_size / data.n_rows, *_PATIENT_EPOCHS))
        history = train(trainer, jobs, plan._replace(patience=patience, tolerance=tolerance))
        absorb_gates(network, [job.state for job in jobs])
        if not self.is_discriminative:
            return history, None

        mean, linear = mean_target(link, data) if link.quantile is None else None, None
        if selector:
            factor, term, linear = selector.blend(_layers(network, validated), len(members), mean)
            for member in members:
                network.scale_outputs(member["weights"], factor, term)
        if mean is not None:
            path = [linear.layer] if linear else trainer.objective.linear_path
            shift = match_totals(backend, link, data, _layers(network, members), path, mean)
            for member in members:
                network.scale_outputs(member["weights"], 1.0, shift)
        return history, linear


class Selector:
    """Screening, the linear path and blending, which share their held-out rows and sums."""

    def __init__(self, backend: Backend, link: Link, data: TrainingData, splits: Sequence[TrainingData]) -> None:
        self.backend, self.link, self.data = backend, link, data
        self.held = [split.validation for split in splits if split.validation]
        self.y = np.vstack([link.expand(each.targets[each.rows]) for each in self.held])
        self.weights = np.concatenate([each.weights for each in self.held])
        n_independent = sum(effective_size(each.rows, each.groups, each.weights) for each in self.held)
        self.weights *= n_independent / self.weights.sum()
        # All the rows make one more fold, the last.
        samples = [_sample(each, link.width) for each in (*splits, data)]
        self.moments = measure(samples, lambda rows: link.response(link.expand(data.targets[rows])))
        self.relevance = screen(backend, self.moments, self.moments.sizes * data.n_rows / len(samples[-1].rows))
        self.linear: Linear | None = None
        self.linear_outputs = np.zeros(self.y.shape)

    def gates(self, fold: int | None) -> Array:
        """The factor on each input of a network that trains on a fold's rows, or on all of them."""
        return self.relevance.gates[:, -1 if fold is None else fold].copy()

    def fit_linear(self, deadline: float | None) -> None:
        """The penalty is either even, or light on the columns that passed the screening."""
        moments, priors = self.moments, (1 / self.moments.spreads, self.relevance.priors)
        held = HeldOut(self.held, self.link.response(self.y), self.weights)
        deadline = deadline and time.monotonic() + _TIME_SHARE * (deadline - time.monotonic())
        ridge = fit_ridge(self.backend, moments, held, priors, self.link.owners, deadline)
        sample = ridge.predictions * np.sqrt(self.weights / self.weights.sum())[:, None]
        changes, offsets = self.link.from_least_squares(np.vstack(ridge), moments.response_means[-1], sample)
        coef, predictions = np.split(changes, [len(ridge.coef)])
        self.linear = Linear(coef, offsets - (coef * moments.powers[0, :, -1:]).sum(axis=0))
        self.linear_outputs = predictions + offsets

    def blend(
        self, validated: Sequence[Sequence[Layer]], n_members: int, mean: Array | None
    ) -> tuple[Array, Array, Linear | None]:
        """Return a factor and a term for the members' outputs, and the linear model to add to them.

        The `validated` networks have trained on the folds, in turn. A quantile has no `mean` target.
        """
        link, n_folds, n_rows = self.link, len(self.held), len(self.data.rows)
        network = np.vstack([self._mean_outputs(rows, validated[n::n_folds]) for n, rows in enumerate(self.held)])
        base = self._quantile(self.y) if mean is None else link.outputs(mean)
        averaged = max(n_members * n_folds // len(validated), 1)
        a, b, c = blend(link, network, self.linear_outputs, base, self.y, self.weights, averaged)
        if link.quantile is not None:
            c = self._quantile(self.y - a * network - b * self.linear_outputs)
        # A handful of rows cannot overrule the network.
        trust = min(len(self.y) / min(_ENOUGH_HELD_OUT, n_rows / 10), (n_rows - FEWEST_ROWS) / _ENOUGH_MORE)
        trust = float(np.clip(trust, 0, 1))
        a, b, c = 1 + trust * (a - 1), trust * b, trust * c
        if not (self.linear and b.any()):
            return a, c, None
        return a, c, Linear(*((b * each).astype(np.float32) for each in self.linear))

    def _mean_outputs(self, data: TrainingData, networks: Sequence[Sequence[Layer]]) -> Array:
        each = [outputs(self.backend, data.inputs.through(*layers), data.rows) for layers in networks]
        return np.mean(each, axis=0, dtype=float)

    def _quantile(self, values: Array) -> Array:
        level = cast(float, self.link.quantile)
        return np.quantile(values.astype(float), level, axis=0, method="inverted_cdf", weights=self.weights)


def _sample(data: TrainingData, n_outputs: int) -> TrainingData:
    table = data.inputs.table
    row_cells = max(table.nnz // table.shape[0] if sparse.issparse(table) else table.shape[1], n_outputs)
    share = (_MOST_CELLS // row_cells + 1000) / len(data.rows)
    return data._replace(rows=data.rows[np.random.default_rng(0).random(table.shape[0])[data.rows] < share])


def absorb_gates(network: Network, states: Sequence[State]) -> None:
    for state in states:
        if "gates" in state["fixed"]:
            network.scale_inputs(state["weights"], state["fixed"].pop("gates"))


def _layers(network: Network, states: Sequence[State]) -> list[list[Layer]]:
    return [network.layers(Parameters(state)) for state in states]
