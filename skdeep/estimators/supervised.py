"""A network of hidden layers under a linear head, fitted to targets."""

from typing import Any, Self

import numpy as np

from skdeep.algorithms.layers import Layer
from skdeep.backends.operations import Parameter
from skdeep.estimators import parameters as p
from skdeep.estimators.data import Data, Given
from skdeep.estimators.network import Network
from skdeep.training.loop import Plan


@p.estimator
class Supervised(Network):
    """A subclass encodes the targets, and sets the head's width as it does."""

    __metadata_request__fit = {"groups": True, "X_val": True, "y_val": True, "sample_weight_val": True}  # noqa: RUF012

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the network.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows to learn from.

        y : array of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        sample_weight : array of shape (n_samples,), default=None
            How much each row counts. Only the proportions matter.

        groups : array of shape (n_samples,), default=None
            Rows of one group stay on one side of any inner validation split.

        X_val, y_val, sample_weight_val : default=None
            A validation set, which replaces the inner split.

        Returns
        -------
        self
        """
        if X_val is not None and y_val is None:
            raise ValueError("X_val needs y_val.")
        return self._fit(Given(X, y, sample_weight), Given(X_val, y_val, sample_weight_val), groups)

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, partial: bool) -> None:
        self._start_layers([data.inputs.width, *self.settings_["hidden_layer_sizes"], self._head_width()], rng)

    def _head_width(self) -> int:
        raise NotImplementedError

    def _arrange(self, weights: list[Parameter], biases: list[Parameter]) -> list[Layer]:
        *hidden, head = zip(weights, biases, strict=True)
        return [*(Layer(*parameters, self._activation(), self.dropout) for parameters in hidden), Layer(*head)]

    def _encoder(self) -> list[Layer]:
        return self._layers()[:-1]
