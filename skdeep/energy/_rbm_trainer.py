"""Train an RBM by contrastive divergence, persistent chains or parallel tempering."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skdeep._algorithms import outputs, reading
from skdeep._algorithms.energy import contrastive
from skdeep._algorithms.energy.likelihood import free_energy
from skdeep._algorithms.energy.rbm import RBM
from skdeep._algorithms.energy.units import Units
from skdeep._backends import Backend, Optimiser, trainable
from skdeep._training import Job, Learner, Parameters, Plan, State, TrainingData
from skdeep._training.probes import evenly_spaced, with_probe_loss

#: The most rows, of either kind, behind the free-energy gap.
_GAP_ROWS = 2000


def build_rbm(parameters: Parameters, visible: Units, hidden: Units) -> RBM:
    rbm = RBM(parameters("weights"), parameters("visible_bias"), parameters("hidden_bias"), visible, hidden)
    mean, width = parameters.state["fixed"]["visible_mean"], parameters.state["chains"]["states"].shape[1]
    if [each.value.shape for each in rbm[:3]] != [(mean.size, width), mean.shape, (1, width)]:
        raise ValueError(f"components_ and the intercepts must keep their shapes, for {width} by {mean.size} units.")
    return rbm


class RBMTrainer(NamedTuple):
    visible: Units
    hidden: Units
    optimiser: Optimiser
    algorithm: str
    k: int
    centered: bool
    sparsity: float | None

    def learner(self, job: Job, plan: Plan, backend: Backend) -> Learner:
        state, data = job
        rbm = build_rbm(Parameters(state, self.optimiser), self.visible, self.hidden)
        backend = reading(data.inputs, backend)
        means = state["fixed"]["visible_mean"], state["moments"]["hidden_mean"]
        update = contrastive.ContrastiveUpdate(rbm, self.optimiser, *means, self.centered, self.sparsity)
        learn = partial(contrastive.learn_rbm, update, data.inputs, self._sampler(rbm, state, plan.batch_size))
        reconstruct = partial(contrastive.reconstruct, rbm, data.inputs)
        run = with_probe_loss(backend.compile(learn), backend, reconstruct, data.rows)
        energy = partial(_mean_free_energy, plan.hardware.for_inference(), rbm)
        gap = data.validation and (lambda _: np.r_[energy(data.validation) - energy(data)])
        return Learner(run, data.rows, [each.value for each in rbm[:3]], state, gap)

    def _sampler(self, rbm: RBM, state: State, batch_size: int) -> contrastive.Sampler:
        if self.algorithm == "cd":
            return partial(contrastive.divergence, rbm, self.k)
        count = batch_size * (contrastive.TEMPERATURES if self.algorithm == "tempering" else 1)
        chains = state["chains"]["states"]
        chains = state["chains"]["states"] = trainable(np.pad(chains, [(0, max(0, count - len(chains))), (0, 0)]))
        if self.algorithm == "pcd":
            return partial(contrastive.persistence, rbm, self.k, chains)
        count = len(chains) // contrastive.TEMPERATURES * contrastive.TEMPERATURES
        return partial(contrastive.tempering, rbm.annealed_from(state["fixed"]["visible_mean"]), self.k, chains[:count])


def _mean_free_energy(backend: Backend, rbm: RBM, data: TrainingData) -> float:
    data = data._replace(rows=evenly_spaced(data.rows, _GAP_ROWS))
    blocks = np.array_split(data.rows, len(data.rows) // 256 + 1)
    energies = np.concatenate([free_energy(backend, rbm, outputs(backend, data.inputs, each)) for each in blocks])
    return float(np.average(energies, weights=data.weights))
