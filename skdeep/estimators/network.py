"""What the estimators that train by backpropagation share."""

import itertools
from abc import abstractmethod
from functools import partial as bind
from typing import Any, ClassVar

import numpy as np

from skdeep.algorithms.backprop import Backprop, Objective
from skdeep.algorithms.inference import in_order, outputs
from skdeep.algorithms.layers import Inputs, Layer
from skdeep.backends.arrays import aligned_zeros, trainable
from skdeep.backends.operations import Activation, Array, Epoch, Optimiser, Parameter, Solver
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.data import Data
from skdeep.training.loop import Learner, Plan, train
from skdeep.training.splits import hold_out
from skdeep.training.state import fixed, learnt, new_progress, random_weights

ACTIVATIONS = p.one_of(*(activation.name.lower() for activation in Activation))


@p.estimator
class Network(MinibatchEstimator):
    """A subclass arranges the weights into layers, and says what they are to learn."""

    hidden_layer_sizes: Any = p.parameter(
        (256, 256), p.WIDTHS, "The width of each hidden layer.", structural=True, kw_only=False
    )
    activation: str = p.parameter("relu", ACTIVATIONS, "The hidden layers' activation.", structural=True)
    solver: str = p.parameter("adam", p.one_of("adam", "sgd"), "Adam, with betas 0.9 and 0.99, or SGD with momentum.")
    momentum: float = p.parameter(0.9, p.SHARE, "For SGD, the share of each update that carries over into the next.")
    dropout: float = p.parameter(0.0, p.SHARE, "The share of hidden units that each training row drops.")
    early_stopping: bool | str = p.parameter(
        "auto",
        p.BOOLEAN | p.AUTO,
        "Whether fit watches the validation loss, stops when that no longer falls, and restores the best weights. "
        "'auto' does if X_val is given.",
    )
    validation_fraction: float = p.parameter(
        0.1, p.FRACTION, "The share of rows, or of groups, that early stopping holds out when there is no X_val."
    )
    n_iter_no_change: int = p.parameter(
        20, p.COUNT, "The epochs that early stopping waits for a better validation loss."
    )

    _attributes: ClassVar = {
        "coefs_ : list of ndarray of shape (n_inputs, n_outputs)": "Each layer's weights.",
        "intercepts_ : list of ndarray": "Each layer's biases.",
        "validation_scores_ : list of float": "The negated validation loss of each epoch that had one.",
    }

    def layer_outputs(self, X: Any) -> list[Array]:
        """Return the output of each layer for X, up to the one that `transform` returns."""
        (inputs, dtype), results = self._inputs(X), []
        for layer in self._encoder():
            inputs = Inputs(outputs(self._backend(), inputs.through(layer)))
            results.append(inputs.table.astype(dtype, copy=False))
        return results

    @abstractmethod
    def _arrange(self, weights: list[Parameter], biases: list[Parameter]) -> list[Layer]:
        """All the layers, as they train: the last gives the logits."""

    @abstractmethod
    def _objective(self, data: Data) -> Objective: ...

    def _strata(self, data: Data) -> Array | None:
        """What a validation split should keep in proportion."""
        return None

    def _choose(self, data: Data) -> dict[str, Any]:
        batch_size = int(np.clip(len(data.rows) // 24, 32, 256))
        return {
            "batch_size": batch_size,
            "learning_rate": 0.003 if self.solver == "adam" else 0.3 * (1 - self.momentum),
            "max_iter": self._epochs(data, batch_size, usual=80, fewest_steps=400),
        }

    def _start_layers(self, widths: list[int], rng: np.random.Generator) -> None:
        self._progress = new_progress(rng)
        self.coefs_ = [random_weights(rng, shape, shape[0] ** -0.5) for shape in itertools.pairwise(widths)]
        self.intercepts_ = [aligned_zeros((width,)) for width in widths[1:]]
        self.validation_scores_: list[float] = []

    def _layers(self) -> list[Layer]:
        self._check_fitted()
        return self._arrange([fixed(array) for array in self.coefs_], [fixed(array) for array in self.intercepts_])

    def _activation(self, name: str = "activation") -> Activation:
        return Activation[self.settings_[name].upper()]

    def _fixed_depth(self) -> int:
        """How many of the lowest layers backpropagation leaves alone."""
        return 0

    def _train(self, data: Data, plan: Plan, partial: bool) -> list[float]:
        optimiser = Optimiser(Solver[self.solver.upper()], self.momentum, self.alpha)
        self.coefs_, self.intercepts_ = [list(map(trainable, arrays)) for arrays in (self.coefs_, self.intercepts_)]
        weights, biases = (
            [learnt(array, f"{name} {depth}", self._progress, optimiser) for depth, array in enumerate(arrays)]
            for name, arrays in (("coef", self.coefs_), ("intercept", self.intercepts_))
        )
        layers, depth = self._arrange(weights, biases), self._fixed_depth()

        def backprop(data: Data) -> Backprop:
            losses = np.empty((len(data.rows), 1), np.float32)
            return Backprop(data.inputs.through(*layers[:depth]), layers[depth:], self._objective(data), losses)

        stopping = not partial and (
            data.validation is not None if self.early_stopping == "auto" else self.early_stopping
        )
        if stopping and data.validation is None:
            rows, held = hold_out(
                data.rows, self._strata(data), data.groups, self.validation_fraction, self._progress["seed"]
            )
            data = data._replace(rows=rows, validation=data._replace(rows=held) if len(held) else None)

        training = backprop(data)
        learn = self._backend(training=True).compile(bind(training.learn, optimiser))

        def run(epoch: Epoch) -> float:
            learn(epoch)
            return training.mean_loss(data.rows)

        validate = None
        if (held_out := data.validation) is not None:
            validation = backprop(held_out)
            measure = self._backend().compile(validation.measure)

            def validate() -> float:
                measure(in_order(held_out.rows, [layer.width for layer in layers]))
                return validation.mean_loss(held_out.rows)

        learner = Learner(run, data.rows, [parameter.value for parameter in weights + biases], self._progress, validate)
        history = train(learner, plan._replace(patience=self.n_iter_no_change if stopping else None))
        self.validation_scores_ += [-loss for loss in history.validation_losses]
        return history.losses
