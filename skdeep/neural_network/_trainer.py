"""Train a network by backpropagation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event

import numpy as np

from skdeep._algorithms import Backprop, Inputs, Layer, Objective, in_order, reading
from skdeep._backends import Array, Backend, Epoch, Optimiser
from skdeep._training import Job, Learner, Parameters, Plan
from skdeep.neural_network._network import Network


@dataclass
class NetworkTrainer:
    network: Network
    optimiser: Optimiser
    #: Each job supplies its targets.
    objective: Objective
    #: The kind of backpropagation.
    rule: Callable[..., Backprop] = Backprop
    #: How many of the lowest layers stay as they are.
    n_frozen: int = 0

    def learner(self, job: Job, plan: Plan, backend: Backend) -> Learner:
        (state, data), (rule, layers) = job, self._make_rule(job)
        learn = reading(data.inputs, backend).compile(partial(rule.learn, self.optimiser))

        def run(epoch: Epoch) -> float:
            learn(extended := rule.extend(epoch))
            return rule.total_loss(extended) / len(epoch.order)

        validate = data.validation and self._validator(Job(state, data.validation), layers, backend)
        return Learner(run, data.rows, [np.atleast_2d(each) for each in state["weights"].values()], state, validate)

    def _make_rule(self, job: Job) -> tuple[Backprop, list[Layer]]:
        """The learning rule, and all the layers that it sees."""
        layers = self.network.layers(Parameters(job.state, self.optimiser))
        inputs, objective = gated_inputs(job).through(*layers[: self.n_frozen]), self.objective_for(job)
        return self.rule(inputs, layers[self.n_frozen :], objective, job.data.rows), layers

    def objective_for(self, job: Job) -> Objective:
        return self.objective._replace(targets=job.data.targets)

    def _validator(self, job: Job, layers: Sequence[Layer], backend: Backend) -> Callable[[Event], Array]:
        rows = job.data.rows
        validation = Backprop(gated_inputs(job), layers, self.objective_for(job), rows)
        epoch = in_order(rows, max(layer.width for layer in layers))
        measure = reading(job.data.inputs, backend).compile(validation.measure)

        def validate(cancelled: Event) -> Array:
            measure(epoch._replace(cancelled=cancelled))
            return validation.row_losses(rows)

        return validate


def gated_inputs(job: Job) -> Inputs:
    """The job's rows, times the factor that screening has given each column, if any."""
    gates = job.state["fixed"].get("gates")
    return job.data.inputs if gates is None or gates.min() >= 1 else job.data.inputs.scaled(gates)
