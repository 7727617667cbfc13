"""The stacked autoencoder."""

from typing import Any, Self, cast

import numpy as np

from skdeep.algorithms.backprop import Head, Objective
from skdeep.algorithms.layers import Dense, Layer
from skdeep.backends.operations import Activation, Array, Loss
from skdeep.estimators import parameters as p
from skdeep.estimators.columns import Columns
from skdeep.estimators.data import Data, Given
from skdeep.estimators.network import ACTIVATIONS, Parameters
from skdeep.estimators.pretraining import Pretrained
from skdeep.estimators.storage import public
from skdeep.training.loop import Plan


@public
@p.estimator
class StackedAutoencoder(Pretrained):
    """A deep autoencoder, trained a layer at a time and then as a whole. Its code is the features.

    Data in [0, 1] is reconstructed by logistic units under cross-entropy, and other data by linear
    units under squared error. ``coefs_`` holds the encoder's weights and then, unless they are
    tied, the decoder's.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import StackedAutoencoder
    >>> StackedAutoencoder(n_components=2).fit_transform(load_iris().data).shape
    (150, 2)
    """

    n_components: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "The width of the code. 'auto' is a quarter of the input's, from 2 to 128.",
        structural=True,
        kw_only=False,
    )
    hidden_layer_sizes: Any = p.parameter(
        (256,), p.WIDTHS, "The widths of the layers before the code. The decoder mirrors them.", structural=True
    )
    code_activation: str = p.parameter("identity", ACTIVATIONS, "The code layer's activation.", structural=True)
    pretrainer: str | None = p.parameter(
        "autoencoder",
        p.one_of("autoencoder", None),
        "What each layer is first trained as. None starts from random weights.",
    )
    corruption: float | str = p.parameter(
        "auto",
        p.SHARE | p.AUTO,
        "For denoising: the share of each training row's inputs that are zeroed. "
        "'auto' is 0.2 for 100 or more columns in [0, 1], such as pixels, and otherwise 0.",
    )
    tied_weights: bool = p.parameter(
        False, p.BOOLEAN, "Whether the decoder uses the encoder's weights, transposed.", structural=True
    )

    __metadata_request__fit = {"groups": True, "X_val": True, "sample_weight_val": True}  # noqa: RUF012

    def fit(
        self,
        X: Any,
        y: None = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored.

        Early stopping validates on `X_val` or, without it, on rows of X that share no `groups` with the rest.
        """
        return self._fit(Given(X, None, sample_weight), Given(X_val, None, sample_weight_val), groups)

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. Only the first call pre-trains. y is ignored."""
        return self._fit(Given(X, None, sample_weight), partial=True)

    def inverse_transform(self, X: Any) -> Array:
        """Return the rows that the codes X stand for, in the original units."""
        return self._decode(X, self._decoder())

    def _check_range(self, columns: Columns, first: bool) -> None:
        if not first and self._unit_range:
            self.preprocessor_._check_near_unit_range(columns)

    def _widths(self, n_inputs: int) -> list[int]:
        half = [n_inputs, *p.widths(self.hidden_layer_sizes)]
        return [*half, self._given("n_components", min(max(n_inputs // 4, 2), 128)), *reversed(half)]

    def _choose(self, data: Data, partial: bool) -> dict[str, Any]:
        widths = self._widths(data.inputs.width)
        corruption = 0.2 if data.unit_range and widths[0] >= 100 else 0.0
        return {**super()._choose(data, partial), "n_components": widths[len(widths) // 2], "corruption": corruption}

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, partial: bool) -> None:
        super()._start(data, rng, plan, partial)
        self._unit_range = data.unit_range
        widths, member = [*self.settings_["hidden_layer_sizes"], self.settings_["n_components"]], self.members_[0]
        depth = len(widths)
        activations = [self.activation] * (depth - 1) + [self.code_activation]
        shared = {name: self.settings_.get(name, getattr(self, name)) for name in _SHARED_WITH_LAYERS}
        stack = [
            StackedAutoencoder(
                width, hidden_layer_sizes=(), code_activation=activation, max_iter=max(1, plan.epochs // 4), **shared
            )
            for width, activation in zip(widths, activations, strict=True)
        ]
        for level, model in enumerate(
            self._pretrain(stack if self.pretrainer and depth > 1 else [], data, rng, partial)
        ):
            member["coefs"][-1 - level], member["intercepts"][-1 - level] = model.coefs_[-1], model.intercepts_[-1]
        if self.tied_weights:
            del member["coefs"][depth:]

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        weights, biases, _ = parameters
        depth, tied = len(biases) // 2, self.settings_["tied_weights"]
        hidden = [(self._activation(), self.dropout)] * (depth - 1)
        units = [*hidden, (self._activation("code_activation"), 0.0), *hidden, (Activation.IDENTITY, 0.0)]
        weights = weights + weights[::-1] if tied else weights
        return [Dense(weights[i], biases[i], *units[i], tied=tied and i >= depth) for i in range(2 * depth)]

    def _objective(self, data: Data) -> Objective:
        return Objective(
            [Head(Loss.SIGMOID if self._unit_range else Loss.SQUARED)], corruption=self.settings_["corruption"]
        )

    def _encoder(self) -> list[Layer]:
        layers = self._layers()
        return layers[: len(layers) // 2]

    def _decoder(self) -> list[Layer]:
        *layers, last = self._layers()[len(self.intercepts_) // 2 :]
        return [*layers, cast(Dense, last)._replace(activation=Activation.LOGISTIC) if self._unit_range else last]


_SHARED_WITH_LAYERS = (
    "corruption",
    "tied_weights",
    "solver",
    "momentum",
    "learning_rate",
    "schedule",
    "alpha",
    "batch_size",
)
