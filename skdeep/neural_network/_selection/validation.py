"""A fit that holds rows out: to stop early, to screen columns, and to weigh the network against a linear model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skdeep._algorithms import Layer
from skdeep._backends import Loss
from skdeep._training import BUDGET, History, Job, Parameters, Plan, State, TrainingData, copy_state, train
from skdeep.neural_network._network import Network
from skdeep.neural_network._selection.blending import match_totals, mean_target
from skdeep.neural_network._selection.folds import Folds, make_folds
from skdeep.neural_network._selection.links import Link
from skdeep.neural_network._selection.selector import Linear, Selector
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing._class_targets import ClassTargets
from skdeep.preprocessing._numeric_targets import NumericTargets

#: Averaging cancels much of what a little overfitting adds, so an ensemble's members train further.
_ENSEMBLE_TOLERANCE = 0.04
#: An automatic patience is this many updates, within these numbers of epochs.
_PATIENT_STEPS, _PATIENT_EPOCHS = 200, (3, 40)
#: The limit on epochs times rows times weights, for all the validation copies together.
_COPIES_BUDGET = BUDGET / 8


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
        levels = [head.option for head in self.targets.heads if head.loss == Loss.PINBALL]
        tail = min((min(level, 1 - level) for level in levels), default=1.0)
        folds = make_folds(data, strata, self.fraction, members, affordable, 0 if self.has_fixed_fold else seed, tail)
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

        mean, linear = mean_target(link, data) if link.has_mean else None, None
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


def absorb_gates(network: Network, states: Sequence[State]) -> None:
    for state in states:
        if "gates" in state["fixed"]:
            network.scale_inputs(state["weights"], state["fixed"].pop("gates"))


def _layers(network: Network, states: Sequence[State]) -> list[list[Layer]]:
    return [network.layers(Parameters(state)) for state in states]
