"""Greedy layer-wise pre-training (Hinton, Osindero and Teh, 2006; Bengio et al., 2007)."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast, runtime_checkable

import joblib
import numpy as np
from sklearn.utils.validation import check_memory

import skdeep
from skdeep._algorithms import Dense
from skdeep._backends import Activation
from skdeep._base import BaseDeepEstimator
from skdeep._training import Plan, State, TrainingData, fixed
from skdeep._utils import parameters as p
from skdeep.neural_network._network import Network, dense_arrays

#: The most of max_time that pre-training takes.
_TIME_SHARE = 1 / 3
PRETRAINING_CURVES = {"pretraining_curves_ : list of list of float": "The loss curve of each layer's pre-training."}
#: Models of one layer each, from the bottom up.
type Stack = list[BaseDeepEstimator]


@runtime_checkable
class Pretrainer(Protocol):
    """An estimator that can stand in for each layer of a network."""

    def _for_layer(self, width: int, activation: str, depth: int, is_final: bool) -> BaseDeepEstimator:
        """An unfitted model of this kind, whose first feature layer is dense and has that width.

        The layer `is_final` if fine-tuning will leave it as it is.
        """


def pretrain(
    stack: Stack,
    network: Network,
    epochs: int | str,
    data: TrainingData,
    rng: np.random.Generator,
    plan: Plan,
    memory: Any = None,
    key: Any = None,
) -> tuple[Stack, list[Dense]]:
    """Fit each model on the features of those below. Return them, and the layers that the network starts from.

    `memory` keeps the result for the same rows, models and `key`.
    """
    stack, data = stack if epochs else [], data._replace(validation=None, unlabeled=data.rows[:0])
    activations = [Activation[name.upper()] for name in network.activations]
    for model in stack:
        model.set_params(**plan.hardware._replace(n_threads=None)._asdict(), random_state=None)
        p.check_parameters(model if epochs == "auto" else model.set_params(max_iter=epochs))

    def fit() -> Stack:
        rows, began = data, time.monotonic()
        for depth, model in enumerate(stack, 1):
            model.set_params(random_state=int(rng.integers(2**31)), n_threads=plan.hardware.n_threads)
            ends = [began + (plan.deadline - began) * _TIME_SHARE * depth / len(stack)] if plan.deadline else []
            ends += [time.monotonic() + model.max_time] if model.max_time else []
            model._fit_encoded(rows, True, f"Pre-training of layer {depth}", min(ends, default=None), plan.callbacks)
            layer = _first_layer(model, activations[depth - 1])
            unit_range = layer.activation == Activation.LOGISTIC
            rows = rows._replace(inputs=rows.inputs.through(layer), unit_range=unit_range, one_hot=())
        return stack

    if memory is None:
        fit()
    else:  # joblib writes out a function's arguments, so it gets only a digest of the rows
        digest = joblib.hash((skdeep.__version__, [model.get_params() for model in stack], activations, key, data))
        stack = check_memory(memory).cache(_cached_fit, ignore=["fit"])(digest, fit)
    return stack, list(map(_first_layer, stack, activations[: len(stack)], strict=True))


def copy_layers(network: Network, state: State, layers: Sequence[Dense]) -> None:
    """Start the lowest layers from copies of these."""
    for name, layer in zip(network.names, layers, strict=False):
        state["weights"] |= dense_arrays(name, np.array(layer.weights.value), np.array(layer.bias.value[0]))


def _cached_fit(digest: str, fit: Callable[[], Any]) -> Any:
    return fit()


def _first_layer(model: BaseDeepEstimator, activation: Activation) -> Dense:
    layer = cast(Dense, model._feature_layers()[0])
    if layer.activation == activation:
        return layer
    # An RBM's biases suit its own units, and would leave a ReLU dead.
    return layer._replace(activation=activation, bias=fixed(np.zeros(layer.width)))
