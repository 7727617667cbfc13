"""Greedy layer-wise pre-training (Hinton, Osindero and Teh, 2006; Bengio et al., 2007)."""

import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast

import joblib
import numpy as np
from sklearn.utils.validation import check_memory

import skdeep
from skdeep._algorithms.layers import Dense
from skdeep._backends.operations import Activation
from skdeep._training.plan import Plan
from skdeep._training.state import fixed
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.data import Data
from skdeep.estimators.network import Network

#: The most of max_time that pre-training takes.
_TIME_SHARE = 1 / 3
Stack = list[MinibatchEstimator]


@p.estimator
class Pretrained(Network):
    """A network whose layers start from a stack of one-layer models."""

    pretrain_iter: int | str = p.parameter(
        "auto",
        p.NATURAL | p.AUTO,
        "Epochs of pre-training for each layer. 0 skips it. 'auto' is, in a DBN, the pretrainer's own max_iter. "
        "In an autoencoder, it is a quarter of the epochs that the whole network then trains for.",
    )

    _attributes: ClassVar = {
        "pretraining_curves_ : list of list of float": "The loss curve of each layer's pre-training."
    }

    def _pretrain(
        self, stack: Stack, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool, memory: Any = None
    ) -> Stack:
        """Fit each model of `stack` on the features of those below, start our layers from them, and return them."""
        stack, data = stack if self.pretrain_iter else [], data._replace(validation=None, unlabeled=data.rows[:0])
        activations = [cast(Dense, layer).activation for layer in self._arrange(self._parameters(self.members_[0]))]
        for model in stack:
            model.set_params(precision=self.precision, device=self.device, n_threads=None, random_state=None)
            if self.pretrain_iter != "auto":
                model.set_params(max_iter=self.pretrain_iter)
            p.check_parameters(model)

        def fit() -> Stack:
            rows, began = data, time.monotonic()
            for depth, model in enumerate(stack, 1):
                model.set_params(random_state=int(rng.integers(2**31)), n_threads=self.n_threads)
                ends = [began + (plan.deadline - began) * _TIME_SHARE * depth / len(stack)] if plan.deadline else []
                ends += [time.monotonic() + model.max_time] if model.max_time else []
                stage = f"Pre-training of layer {depth}"
                model._learn(rows, True, incremental, stage, min(ends, default=None), plan.callbacks)
                layer = _first_layer(model, activations[depth - 1])
                unit_range = layer.activation == Activation.LOGISTIC
                rows = rows._replace(inputs=rows.inputs.through(layer), unit_range=unit_range, one_hot=())
            return stack

        if memory is None:
            fit()
        else:  # joblib writes out a function's arguments, so it gets only a digest of the rows
            settings = (
                [model.get_params() for model in stack],
                activations,
                self.random_state,
                self.max_time,
                incremental,
            )
            digest = joblib.hash((skdeep.__version__, settings, data))
            stack = check_memory(memory).cache(_remembered, ignore=["fit"])(digest, fit)
        self._adopt(list(map(_first_layer, stack, activations)))
        self.pretraining_curves_ = [model.loss_curve_ for model in stack]
        return stack

    def _adopt(self, layers: Sequence[Dense]) -> None:
        for depth, layer in enumerate(layers):
            self.members_[0]["coefs"][depth] = np.array(layer.weights.value)
            self.members_[0]["intercepts"][depth] = np.array(layer.bias.value[0])


def _remembered(digest: str, fit: Callable[[], Any]) -> Any:
    return fit()


def _first_layer(model: MinibatchEstimator, activation: Activation) -> Dense:
    layer = cast(Dense, model._encoder()[0])
    if layer.activation == activation:
        return layer
    # An RBM's biases suit its own units, and would leave a ReLU dead.
    return layer._replace(activation=activation, bias=fixed(np.zeros(layer.width)))
