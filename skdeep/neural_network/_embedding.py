"""The MLP's lowest layers, which give it each numeric input in a form that is easier to learn from."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from skdeep._algorithms import Layer, PeriodicEmbedding, PiecewiseLinear, Scale
from skdeep._backends import EMBEDDING_SIZE, WAVES, Array
from skdeep._training import Parameters, State, fixed, random_weights
from skdeep.neural_network._network import Network
from skdeep.preprocessing._scalers import BOUND

#: A rank transform is linear between the quantiles at these normal scores.
_KNOTS = np.linspace(-3, 3, 17)
#: The bins of all the columns together, unless that leaves each with too few.
_MOST_BINS, _FEWEST_BINS = 1500, 4
#: How far a bin's feature rises. All the features of a column then vary about as much as its value.
_RISE = 0.4
#: A piece of this reach leaves any scaled input as it is. A longer one would round it more.
_WHOLE_RANGE = 2 * BOUND
#: Quantiles that are closer than this are one.
_NARROWEST = 1e-6


@dataclass(frozen=True)
class Embedding:
    """What becomes of each numeric input (Gorishniy, Rubachev and Babenko, 2022)."""

    #: Whether its value is replaced by the normal score of its rank.
    ranks: bool = False
    #: The standard deviation of the first frequencies of its periodic features, or 0 for none.
    frequency: float = 0.0
    #: The number of its piecewise-linear features, each of which rises across one quantile bin.
    n_bins: int = 0


@dataclass
class EmbeddedNetwork(Network):
    """Dense layers above an embedding of the first `n_numbers` inputs, and a learnt factor for each feature.

    Members may differ in their embeddings. A state's arrays show which it has.
    """

    n_numbers: int

    @property
    def n_periodic_weights(self) -> int:
        return self._dense_part(EMBEDDING_SIZE).n_weights

    def initialise_embedded(self, rng: np.random.Generator, embedding: Embedding, sample: Array) -> State:
        """`sample` has the numeric inputs of some rows, each column in ascending order."""
        n, shape = self.n_numbers, (WAVES, self.n_numbers)
        n_bins = embedding.n_bins and min(embedding.n_bins, max(_MOST_BINS // max(n, 1), _FEWEST_BINS))
        dense_part = self._dense_part(n_bins or EMBEDDING_SIZE * bool(embedding.frequency))
        state = dense_part.initialise(rng)
        state["weights"]["embedding.factors"] = np.ones(dense_part.n_inputs)
        if n and embedding.frequency:
            amplitudes = random_weights(rng, (EMBEDDING_SIZE * WAVES, n), WAVES**-0.5)
            waves = rng.normal(0, embedding.frequency, shape), rng.random(shape), amplitudes
            state["weights"]["embedding.waves"] = np.vstack(waves)
        if n and (n_bins or embedding.ranks):
            functions = _bins(sample, n_bins) if n_bins else _normal_scores(sample)
            state["fixed"]["embedding.functions"] = np.ascontiguousarray(functions, np.float32)
        return state

    def set_gates(self, state: State, gates: Array) -> None:
        super().set_gates(state, gates)
        if (functions := state["fixed"].get("embedding.functions")) is not None:  # they must see the inputs as they are
            functions[:, ::3] *= gates[: self.n_numbers]
            gates[: self.n_numbers] = 1

    def scale_inputs(self, weights: dict[str, Array], factors: Array) -> None:
        weights["embedding.factors"][: len(factors)] *= factors
        if "embedding.waves" in weights:
            weights["embedding.waves"][:WAVES] *= factors[: self.n_numbers]

    def _dense_part(self, n_features: int) -> Network:
        """The layers above that many features of each number."""
        n_inputs = self.n_inputs + n_features * self.n_numbers
        return Network(n_inputs, self.hidden_sizes, self.n_outputs, self.activation, self.dropout)

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        state, layers = parameters.state, list[Layer]()
        if "embedding.functions" in state["fixed"]:
            layers.append(PiecewiseLinear(fixed(state["fixed"]["embedding.functions"]), self.n_inputs))
        if "embedding.waves" in state["weights"]:
            layers.append(PeriodicEmbedding(parameters("embedding.waves"), self.n_inputs))
        return [*layers, Scale(parameters("embedding.factors")), *super()._make_layers(parameters)]


def _normal_scores(sample: Array) -> Array:
    """One function, from a value to the normal score of its rank. Ties share their middle rank."""
    knots = _quantiles(sample, special.ndtr(_KNOTS))
    ranks = [
        column.searchsorted(own - _NARROWEST) + column.searchsorted(own + _NARROWEST, "right")
        for column, own in zip(sample.T, knots.T, strict=True)
    ]
    scores = special.ndtri(np.transpose(ranks) / (2 * len(sample)))
    scores = np.where(_has_two_values(sample), knots, scores)  # a rare flag must not become a large number
    # Beyond the knots it follows the value, which keeps what is rare or comes later.
    knots, scores = (np.vstack([each[0] - _WHOLE_RANGE, each, each[-1] + _WHOLE_RANGE]) for each in (knots, scores))
    pieces = np.stack([knots[:-1], knots[1:], _slopes(np.diff(scores, axis=0), knots)], axis=1)
    return np.vstack([scores[0], *pieces])[None]


def _bins(sample: Array, n_bins: int) -> Array:
    """The identity, and then a centred function that rises across each bin."""
    edges = _quantiles(sample, np.linspace(0, 1, n_bins + 1))
    low, high, slope = edges[:-1], edges[1:], _slopes(_RISE * ~_has_two_values(sample), edges)
    means = slope * [(sample.clip(a, b) - a).mean(axis=0) for a, b in zip(low, high, strict=True)]
    identity = np.outer([-_WHOLE_RANGE, -_WHOLE_RANGE, _WHOLE_RANGE, 1], np.ones(sample.shape[1]))
    return np.array([identity, *np.stack([-means, low, high, slope], axis=1)])


def _quantiles(sample: Array, levels: Array) -> Array:
    return sample[(levels * (len(sample) - 1)).round().astype(int)]


def _slopes(rises: Array, knots: Array) -> Array:
    widths = np.diff(knots, axis=0)
    return np.divide(rises, widths, out=np.zeros(widths.shape), where=widths > _NARROWEST)


def _has_two_values(sample: Array) -> Array:
    return np.count_nonzero(np.diff(sample, axis=0), axis=0) < 2
