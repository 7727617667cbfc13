"""The multilayer perceptron."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdeep._algorithms import Layer, PeriodicEmbedding, Scale
from skdeep._backends import EMBEDDING_SIZE, WAVES, Array
from skdeep._base import Settings
from skdeep._training import BUDGET, Parameters, State, TrainingData, random_weights
from skdeep._utils import parameters as p, versioned
from skdeep.neural_network._base import BaseNetwork
from skdeep.neural_network._classifier import NetworkClassifier
from skdeep.neural_network._network import Network
from skdeep.neural_network._regressor import NetworkRegressor
from skdeep.preprocessing._scalers import PixelScaler

_MOST_EMBEDDED = 400
_MEMBERS = 5
#: The standard deviation of the embedding's first frequencies, in turns for each unit of a scaled column.
_FREQUENCY = 0.2


@dataclass
class EmbeddedNetwork(Network):
    """Dense layers above a periodic embedding of the first `n_numbers` inputs, and a learnt factor for each input."""

    n_numbers: int

    @property
    def dense_part(self) -> Network:
        n_inputs = self.n_inputs + EMBEDDING_SIZE * self.n_numbers
        return Network(n_inputs, self.hidden_sizes, self.n_outputs, self.activation, self.dropout)

    def initialise(self, rng: np.random.Generator) -> State:
        state, shape = self.dense_part.initialise(rng), (WAVES, self.n_numbers)
        amplitudes = random_weights(rng, (EMBEDDING_SIZE * WAVES, self.n_numbers), WAVES**-0.5)
        waves = np.vstack([rng.normal(0, _FREQUENCY, shape), rng.random(shape), amplitudes])
        state["weights"] |= {"embedding.waves": waves} if self.n_numbers else {}
        state["weights"]["embedding.factors"] = np.ones(self.dense_part.n_inputs)
        return state

    def scale_inputs(self, weights: dict[str, Array], factors: Array) -> None:
        weights["embedding.factors"][: len(factors)] *= factors
        if self.n_numbers:
            weights["embedding.waves"][:WAVES] *= factors[: self.n_numbers]

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        embedding = [PeriodicEmbedding(parameters("embedding.waves"), self.n_inputs)] if self.n_numbers else []
        return [*embedding, Scale(parameters("embedding.factors")), *super()._make_layers(parameters)]


@p.estimator
class BaseMLP(BaseNetwork):
    hidden_layer_sizes: Any = p.parameter(
        (256, 256, 256), p.WIDTHS, "The width of each hidden layer.", structural=True, kw_only=False
    )
    activation: str = "silu"
    _DECAY = 0.1
    numeric_embedding: str | None = p.parameter(
        "auto",
        p.one_of("auto", "periodic", None),
        "'periodic' gives the network four learnt periodic features of each numeric column beside its value, "
        "and a learnt factor for every input. 'auto' does so for up to 400 numeric columns, unless they were "
        "scaled as pixels.",
        structural=True,
    )
    n_members: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "The number of networks whose predictions are averaged. With early stopping, each validates on different rows. "
        "'auto' is five, and falls to one as the data grows large. It is one for a first partial_fit.",
        structural=True,
    )

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        defaults, encoder = super()._resolve_defaults(data), self.preprocessor_.encoder_
        suits = encoder.n_continuous <= _MOST_EMBEDDED and not isinstance(encoder.numbers.scaler, PixelScaler)
        defaults["numeric_embedding"] = self._value("numeric_embedding", "periodic" if suits else None)
        network = self._build_network(self._settings(defaults))
        n_weights = (network.dense_part if isinstance(network, EmbeddedNetwork) else network).n_weights
        affordable = int(np.clip(BUDGET // (40 * data.n_rows * n_weights), 1, _MEMBERS))
        defaults["n_members"] = members = self._value("n_members", 1 if data.incremental else affordable)
        return defaults | {"max_iter": self._default_epochs(data, defaults["batch_size"], members * n_weights)}

    def _build_network(self, settings: Settings) -> Network:
        if settings["numeric_embedding"] is None:
            return Network(*self._network_arguments(settings))
        return EmbeddedNetwork(*self._network_arguments(settings), self.preprocessor_.encoder_.n_continuous)


@versioned
@p.estimator
class DeepMLPClassifier(BaseMLP, NetworkClassifier):
    """A multilayer perceptron for binary, multiclass, multilabel and multi-target classification.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdeep import DeepMLPClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> DeepMLPClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    dropout: float = 0.15

    _SMOOTHING = 0.03

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        defaults = super()._resolve_defaults(data)
        # Weight averaging, which comes with early stopping, tolerates a higher learning rate, except on pixels.
        is_steady = defaults["numeric_embedding"] and self._make_validation(data).applies_to(data)
        return defaults | {"learning_rate": 0.01} if is_steady and self.solver == "adam" else defaults


@versioned
@p.estimator
class DeepMLPRegressor(BaseMLP, NetworkRegressor):
    """A multilayer perceptron for one numeric target or several.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skdeep import DeepMLPRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> DeepMLPRegressor(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    dropout: float = 0.02
