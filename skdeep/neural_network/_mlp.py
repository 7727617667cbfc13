"""The multilayer perceptron."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from skdeep._base import Settings
from skdeep._training import BUDGET, Plan, State, TrainingData, epochs
from skdeep._utils import parameters as p, versioned
from skdeep.neural_network._base import BaseNetwork
from skdeep.neural_network._classifier import NetworkClassifier
from skdeep.neural_network._embedding import EmbeddedNetwork
from skdeep.neural_network._ensemble import EMBEDDINGS, VARIANTS, MemberTrainer, create_members
from skdeep.neural_network._network import Network
from skdeep.neural_network._regressor import NetworkRegressor
from skdeep.neural_network._selection.words import is_bag_of_words
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing._scalers import PixelScaler

_MOST_EMBEDDED = 400
#: The size of an ensemble whose members have no embeddings to differ in.
_LIKE_MEMBERS = 5
#: Past this many rows, a table needs fewer members and epochs. A long schedule would stop early, at its highest rate.
_SMALL_TABLE, _FEWEST_EPOCHS = 10_000, 8
#: A bag of words gets this many epochs, and at least this many updates.
_WORD_EPOCHS, _WORD_STEPS = 5, 220


@p.estimator
class BaseMLP(BaseNetwork):
    hidden_layer_sizes: Any = p.parameter(
        "auto",
        p.WIDTHS | p.AUTO,
        "The width of each hidden layer. 'auto' is three layers of 128. They have 256 without embeddings, "
        "with n_members=1, and in a first partial_fit. A bag of words gets one layer of 128.",
        structural=True,
        kw_only=False,
    )
    activation: str = "silu"
    dropout: float | str = p.parameter(  # type: ignore[assignment]
        "auto",
        p.SHARE | p.AUTO,
        "The share of hidden units that each training row drops. "
        "'auto' is 0.15 in a classifier and 0.02 in a regressor, and differs in some members.",
    )
    n_iter_no_change: int | str = p.parameter(  # type: ignore[assignment]
        "auto",
        p.COUNT | p.AUTO,
        "The epochs that early stopping waits for a better validation loss. 'auto' is 200 updates, in 3 to 40 epochs.",
    )
    numeric_embedding: str | None = p.parameter(
        "auto",
        p.one_of("auto", "periodic", "piecewise", None),
        "The features that the network gets beside each numeric column's value: four learnt 'periodic' ones, or a "
        "'piecewise' linear one for each quantile bin. Both come with a learnt factor for every input. 'auto' gives "
        "the members different ones, for up to 400 numeric columns that were not scaled as pixels.",
        structural=True,
    )
    n_members: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "The number of networks whose predictions are averaged. With early stopping, each validates on different rows. "
        "'auto' is eight with embeddings and five without, and falls to one as the data grows large. "
        "It is one for a first partial_fit, and for a bag of words.",
        structural=True,
    )

    _DECAY = 0.1
    #: What dropout="auto" is.
    _DROPOUT: ClassVar[float]

    def _training_defaults(self, data: TrainingData) -> Settings:
        return super()._training_defaults(data) | {"dropout": self._DROPOUT}

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        encoder = self.preprocessor_.encoder_
        suits = encoder.n_continuous <= _MOST_EMBEDDED and not isinstance(encoder.numbers.scaler, PixelScaler)
        embedding = self._value("numeric_embedding", "periodic" if suits else None)
        defaults = self._training_defaults(data) | {"numeric_embedding": embedding}
        if not embedding and is_bag_of_words(data):
            return defaults | self._defaults_for_words(data, defaults["batch_size"])
        most = self._value("n_members", 1 if data.incremental else len(VARIANTS) if embedding else _LIKE_MEMBERS)
        defaults["hidden_layer_sizes"] = (128 if embedding and most > 1 else 256,) * 3
        network = self._build_network(self._settings(defaults))
        n_weights = network.n_periodic_weights if isinstance(network, EmbeddedNetwork) else network.n_weights
        share = min(_SMALL_TABLE / data.n_rows, 1) if embedding else 1
        usual = max(round(80 * share**0.8), _FEWEST_EPOCHS)
        affordable = BUDGET // (min(2 * usual, 40) * data.n_rows * n_weights)
        members = self._value("n_members", max(int(min(affordable, round(most * share ** (1 / 3)))), 1))
        max_iter = self._default_epochs(data, defaults["batch_size"], members * n_weights, usual)
        return defaults | {"n_members": members, "max_iter": max_iter}

    def _defaults_for_words(self, data: TrainingData, batch_size: int) -> Settings:
        """With a weight for every word, a network soon knows its rows by heart, and depth adds nothing."""
        max_iter = epochs(data.n_rows, batch_size, 128 * data.inputs.width, _WORD_EPOCHS, _WORD_STEPS)
        return {"hidden_layer_sizes": (128,), "n_members": 1, "max_iter": max_iter}

    def _build_network(self, settings: Settings) -> Network:
        if settings["numeric_embedding"] is None:
            return Network(*self._network_arguments(settings))
        return EmbeddedNetwork(*self._network_arguments(settings), self.preprocessor_.encoder_.n_continuous)

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        network, n_members = self._network, self.settings_["n_members"]
        if not isinstance(network, EmbeddedNetwork):
            return [network.initialise(rng) for _ in range(n_members)]
        variants = [VARIANTS[n % len(VARIANTS)] for n in range(n_members)]
        if chosen := self._value("numeric_embedding"):
            variants = [replace(each, embedding=EMBEDDINGS[chosen]) for each in variants]
        return create_members(network, variants, data, self.preprocessor_.encoder_.redundant_one_hots, rng)

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        plain = super()._make_trainer(data)
        chosen = [name for name in ("learning_rate", "alpha", "dropout") if self._value(name) is not None]
        return MemberTrainer(plain.network, plain.optimiser, plain.objective, chosen=chosen)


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

    _DROPOUT, _SMOOTHING = 0.15, 0.03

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

    _DROPOUT = 0.02
