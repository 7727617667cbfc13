"""What the imputer and the outlier detector share."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.metaestimators import available_if

from skdeep._algorithms import Inputs, Layer, outputs
from skdeep._backends import Array, Optimiser, Solver
from skdeep._base import BaseDeepEstimator, Settings, check_output
from skdeep._training import Parameters, State, TrainingData, epochs
from skdeep._utils import parameters as p
from skdeep.neural_network._network import Network

#: The usual epochs of a default fit, and its fewest updates.
_EPOCHS, _FEWEST_STEPS = 200, 2000
#: About the most rows that a default fit shows to a network, counting each time.
_MOST_VISITS = 2_000_000


@p.estimator
class BaseDenoiser(OneToOneFeatureMixin, BaseDeepEstimator):
    """Autoencoders with no bottleneck, which learn to undo a corruption. `transform` gives a value for each cell."""

    hidden_layer_sizes: Any = p.parameter(
        "auto",
        p.WIDTHS | p.AUTO,
        "The width of each hidden ReLU layer. 'auto' is three layers of 128, or of 256 beyond 100 encoded columns.",
        structural=True,
        kw_only=False,
    )

    _validation_curve: ClassVar = "_validation_losses", "validation loss", 1

    # Both calibrate themselves on rows or cells that they hold out, which a stream would not allow.
    partial_fit = available_if(lambda _: False)(BaseDeepEstimator.partial_fit)

    @abstractmethod
    def _build_network(self, hidden_sizes: Any) -> Network: ...

    @property
    def _network(self) -> Network:
        return self._build_network(self.settings_["hidden_layer_sizes"])

    @property
    def _optimiser(self) -> Optimiser:
        return Optimiser(Solver.ADAM, decay=self.settings_["alpha"])

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        n_columns = self._n_inputs - len(self.preprocessor_.encoder_.indicators)
        defaults = {
            "hidden_layer_sizes": (128 if n_columns <= 100 else 256,) * 3,
            "learning_rate": 0.007,
            "alpha": 0.03,
        }
        n_weights = self._build_network(self._settings(defaults)["hidden_layer_sizes"]).n_weights
        batch_size = self._value("batch_size", int(np.clip(data.n_rows // 64, 64, 256)))
        usual = max(min(_EPOCHS, _MOST_VISITS // data.n_rows), 2)
        max_iter = epochs(data.n_rows, batch_size, 16 * n_weights, usual, _FEWEST_STEPS)
        return defaults | {"batch_size": batch_size, "max_iter": max_iter}

    def _layer_sizes(self) -> tuple[list[int], int]:
        return self._network.widths, self._network.n_weights

    def _feature_layers(self) -> list[Layer]:
        raise ValueError(f"{type(self).__name__} learns no features. Use a StackedAutoencoder for that.")

    @property
    def _n_features_out(self) -> int:
        return self.n_features_in_

    def _run(self, state: State, x: Array) -> Array:
        layers = self._network.layers(Parameters(state))
        return check_output(outputs(self._backend(), Inputs(np.ascontiguousarray(x, np.float32), below=layers)))
