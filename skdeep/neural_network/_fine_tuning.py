"""The ways in which the targets train a pre-trained network: backpropagation, the head alone, or up-down."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from skdeep._algorithms import Backprop, Dense, Layer, evaluate
from skdeep._algorithms.energy import chains
from skdeep._algorithms.energy.contrastive import ContrastiveUpdate
from skdeep._algorithms.energy.rbm import RBM
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.energy.up_down import DirectedLayer, LabelPosterior, WakeSleep, generate, label_units
from skdeep._backends import Activation, Array, Backend, Distribution, trainable
from skdeep._training import Job, Parameters, State, TrainingData
from skdeep.energy import RBMTransformer
from skdeep.neural_network._network import Network, dense_arrays
from skdeep.neural_network._pretraining import Stack
from skdeep.neural_network._selection.validation import Validation
from skdeep.neural_network._trainer import NetworkTrainer

_GIBBS_STEPS = 3
#: The kind of the input's units, the sizes of their one-hot groups, and their standard deviation.
type InputUnits = tuple[str, list[int], float]


class FineTuner:
    """Backpropagation through every layer. The other fine-tuners differ from it in some of these steps."""

    def check(self, network: Network, stack: Stack, targets: Any) -> None:
        """Refuse what cannot be fine-tuned in this way, before the `stack` is pre-trained."""

    def start(self, network: Network, state: State, stack: Stack, data: TrainingData) -> Any:
        """Add to the pre-trained state. A generative fine-tuner returns the kind of its input units."""

    def adapt_trainer(self, trainer: NetworkTrainer) -> NetworkTrainer:
        return trainer

    def adapt_validation(self, validation: Validation) -> Validation:
        return validation


class HeadOnly(FineTuner):
    """The pre-trained layers stay as they are."""

    def adapt_trainer(self, trainer: NetworkTrainer) -> NetworkTrainer:
        return replace(trainer, n_frozen=len(trainer.network.hidden_sizes))

    def adapt_validation(self, validation: Validation) -> Validation:
        return replace(validation, screens=False)


@dataclass
class BeliefNetwork(Network):
    """The top hidden layer is an RBM's. The output weights are that RBM's too, as label units by hidden units."""

    input_units: InputUnits

    def feature_layers(self, parameters: Parameters) -> list[Layer]:
        *lower, top = self.layers(parameters)
        return [*lower, cast(LabelPosterior, top).hidden._replace(activation=Activation.LOGISTIC)]

    def generative_model(self, parameters: Parameters) -> tuple[list[DirectedLayer], RBM]:
        """The connections that lead down, and the top RBM, whose visible units end with the labels."""
        (kind, groups, std), top = self.input_units, len(self.hidden_sizes) - 1
        *lower, visible = Units(Distribution[kind.upper()], groups, std), *[Units()] * top
        directed = [DirectedLayer(*parameters.dense(f"generative{n}")[:2], units) for n, units in enumerate(lower)]
        return directed, RBM(
            parameters.joined("top.weights", f"hidden{top}.weights", "output.weights"),
            parameters.joined("top.visible_bias", f"generative{top}.bias", "output.bias"),
            parameters(f"hidden{top}.bias"),
            visible._replace(groups=[*visible.groups, self.n_outputs]),
        )

    def sample(self, backend: Backend, state: State, codes: Array, n_steps: int, seed: int, smooth: bool) -> Array:
        """An encoded row for each class number. NaN leaves the class to the model."""
        directed, rbm = self.generative_model(Parameters(state))
        given = np.full((len(codes), rbm.shape[0]), np.nan)
        given[:, -self.n_outputs :] = np.where(np.isnan(codes), np.nan, label_units(codes, self.n_outputs))
        path = rbm.annealed_from(state["fixed"]["visible_mean"])
        states, means = chains.sample(backend, path, given, n_steps, seed)
        top = (means if smooth and not directed else states)[:, : -self.n_outputs]
        if not directed:
            return top
        descend = partial(generate, directed, not smooth)
        return evaluate(backend, lambda ops, top: descend(ops, top)[0], [top], self.n_inputs, seed + len(top))

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        lower: list[Dense] = [parameters.dense(name, "logistic") for name in self.names[:-2]]
        fixed = Parameters(parameters.state)  # these are views of the RBM, which trains them
        return [*lower, LabelPosterior(fixed.dense(self.names[-2]), *fixed.dense("output")[:2])]


class UpDown(FineTuner):
    """Trains the network as a generative model of rows and their labels."""

    def check(self, network: Network, stack: Stack, targets: Any) -> None:
        if targets.kind != "single" or set(network.activations) != {"logistic"} or not stack:
            raise ValueError("finetune='up_down' needs one column of labels, and pre-trained logistic hidden layers.")
        if not all(isinstance(model, RBMTransformer) and model.hidden == "bernoulli" for model in stack):
            raise ValueError("finetune='up_down' needs a pretrainer that is an RBM with Bernoulli hidden units.")

    def start(self, network: Network, state: State, stack: Stack, data: TrainingData) -> InputUnits:
        machines, weights = cast(list[RBMTransformer], stack), state["weights"]
        shares = label_units(data.targets[data.rows], network.n_outputs).mean(axis=0)
        label_bias = Units(groups=[len(shares)]).fields(shares[None], len(data.rows))[0]
        weights |= dense_arrays("output", np.zeros(weights["output.weights"].T.shape), label_bias)
        weights |= {f"generative{n}.weights": rbm.components_.copy() for n, rbm in enumerate(machines[:-1])}
        weights |= {f"generative{n}.bias": rbm.intercept_visible_.copy() for n, rbm in enumerate(machines)}
        (top,), (units, _) = machines[-1]._states, machines[0]._units()
        state["fixed"]["visible_mean"] = trainable(np.c_[top["fixed"]["visible_mean"], shares[None]])
        state["moments"]["hidden_mean"] = trainable(top["moments"]["hidden_mean"].copy())
        return units.kind.name.lower(), list(units.groups), units.std

    def adapt_trainer(self, trainer: NetworkTrainer) -> NetworkTrainer:
        return _UpDownTrainer(trainer.network, trainer.optimiser, trainer.objective._replace(smoothing=0.0))

    def adapt_validation(self, validation: Validation) -> Validation:
        """The labels' loss says little about the rows that the model will draw."""
        return replace(validation, is_discriminative=False)


class _UpDownTrainer(NetworkTrainer):
    def _make_rule(self, job: Job) -> tuple[Backprop, list[Layer]]:
        (state, data), parameters = job, Parameters(job.state, self.optimiser)
        directed, rbm = cast(BeliefNetwork, self.network).generative_model(parameters)
        update = ContrastiveUpdate(rbm, self.optimiser, state["fixed"]["visible_mean"], state["moments"]["hidden_mean"])
        layers = self.network.layers(parameters)
        network = data.inputs, layers, self.objective_for(job), data.rows
        return WakeSleep(*network, generative=directed, contrast=update, k=_GIBBS_STEPS), layers
