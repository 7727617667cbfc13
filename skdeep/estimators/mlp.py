"""The multilayer perceptron."""

from typing import Any

import numpy as np

from skdeep._algorithms.layers import Layer, PeriodicEmbedding, Scale
from skdeep._backends.operations import EMBEDDING_SIZE, WAVES, Array
from skdeep._training.schedules import BUDGET
from skdeep._training.state import Member, random_weights
from skdeep.estimators import parameters as p
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.data import Data
from skdeep.estimators.network import Parameters
from skdeep.estimators.regressor import Regressor
from skdeep.estimators.storage import public
from skdeep.estimators.supervised import Supervised

_MOST_EMBEDDED = 400
_MEMBERS = 5
#: The deviation of the embedding's first frequencies, in turns for each unit of a scaled column.
_FREQUENCY = 0.2


@p.estimator
class DeepMLP(Supervised):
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

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        suits = self.preprocessor_._n_numbers <= _MOST_EMBEDDED and self.preprocessor_.scaling_["kind"] != "shared"
        embedding = self._given("numeric_embedding", "periodic" if suits else None)
        weights = self._count_weights(
            data.inputs.width + (EMBEDDING_SIZE * self.preprocessor_._n_numbers if embedding else 0)
        )
        affordable = int(np.clip(BUDGET // (40 * data.n_rows * weights), 1, _MEMBERS))
        members = self._given("n_members", 1 if incremental else affordable)
        choices = super()._choose(data, incremental) | self._choose_pace(data, members * weights)
        return choices | {"numeric_embedding": embedding, "n_members": members}

    def _new_member(self, n_inputs: int, rng: np.random.Generator) -> Member:
        if self.settings_["numeric_embedding"] is None:
            return super()._new_member(n_inputs, rng)
        n = self.preprocessor_._n_numbers
        member = super()._new_member(n_inputs + EMBEDDING_SIZE * n, rng)
        amplitudes = random_weights(rng, (EMBEDDING_SIZE * WAVES, n), WAVES**-0.5)
        waves = np.vstack([rng.normal(0, _FREQUENCY, (WAVES, n)), rng.random((WAVES, n)), amplitudes])
        factors = np.ones(len(member["coefs"][0]))
        member["embedding"] = [waves, factors] if n else [factors]
        return member

    def _absorb(self, member: Member, gates: Array) -> None:
        if not member["embedding"]:
            return super()._absorb(member, gates)
        *waves, factors = member["embedding"]
        factors[: len(gates)] *= gates
        for each in waves:
            each[:WAVES] *= gates[: each.shape[1]]

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        layers = super()._arrange(parameters)
        if not parameters.embedding:
            return layers
        *waves, factors = parameters.embedding
        n_inputs = factors.value.shape[1] - EMBEDDING_SIZE * self.preprocessor_._n_numbers
        return [*(PeriodicEmbedding(each, n_inputs) for each in waves), Scale(factors), *layers]


@public
@p.estimator
class DeepMLPClassifier(DeepMLP, Classifier):
    """A multilayer perceptron for binary, multiclass, multilabel and multi-target classification.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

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

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        choices = super()._choose(data, incremental)
        # Early stopping averages the weights, which removes the noise of longer steps. Pixels still do better without.
        is_steady = self.solver == "adam" and choices["numeric_embedding"] and self._stops_early(data, incremental)
        return choices | {"learning_rate": 0.01} if is_steady else choices


@public
@p.estimator
class DeepMLPRegressor(DeepMLP, Regressor):
    """A multilayer perceptron for one numeric target or several.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skdeep import DeepMLPRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> DeepMLPRegressor(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    dropout: float = 0.02
