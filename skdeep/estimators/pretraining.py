"""Greedy layer-wise pre-training (Hinton, Osindero and Teh, 2006; Bengio et al., 2007)."""

from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np

from skdeep.algorithms.layers import Dense
from skdeep.backends.operations import Activation
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.data import Data
from skdeep.estimators.network import Network
from skdeep.training.state import fixed


@p.estimator
class Pretrained(Network):
    """A network whose layers start from a stack of one-layer models."""

    pretrain_iter: int | str = p.parameter(
        "auto",
        p.NATURAL | p.AUTO,
        "Epochs of pre-training for each layer. 0 skips it. 'auto' is a DBN pretrainer's own max_iter, "
        "or a quarter of an autoencoder's.",
    )

    _attributes: ClassVar = {
        "pretraining_curves_ : list of list of float": "The loss curve of each layer's pre-training."
    }

    def _pretrain(
        self, stack: Sequence[MinibatchEstimator], data: Data, rng: np.random.Generator, partial: bool
    ) -> Sequence[MinibatchEstimator]:
        """Fit each model of `stack` on the features of those below, and start our layers from them."""
        stack = stack if self.pretrain_iter else []
        data, member = data._replace(targets=None, validation=None), self.members_[0]
        activations = [cast(Dense, layer).activation for layer in self._arrange(self._parameters(member))]
        for depth, model in enumerate(stack):
            model.set_params(
                random_state=int(rng.integers(2**31)),
                n_threads=self.n_threads,
                precision=self.precision,
                verbose=self.verbose,
            )
            if self.pretrain_iter != "auto":
                model.set_params(max_iter=self.pretrain_iter)
            p.check_parameters(model)
            model._learn(data, True, partial, f"Pre-training of layer {depth + 1}")
            layer = cast(Dense, model._encoder()[0])
            # An RBM's biases suit its own units, and would leave a ReLU dead.
            if layer.activation != activations[depth]:
                layer = layer._replace(activation=activations[depth], bias=fixed(member["intercepts"][depth]))
            member["coefs"][depth], member["intercepts"][depth] = layer.weights.value, layer.bias.value[0]
            data = data._replace(inputs=data.inputs.through(layer), unit_range=layer.activation == Activation.LOGISTIC)
        self.pretraining_curves_ = [model.loss_curve_ for model in stack]
        return stack
