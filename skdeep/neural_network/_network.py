"""A network: which layers it has, and which named arrays they use."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skdeep._algorithms import Layer
from skdeep._backends import Array, aligned_zeros
from skdeep._training import Parameters, State, new_state, random_weights


@dataclass
class Network:
    """Dense hidden layers under a linear one. It holds no weights, so the members of an ensemble share it."""

    n_inputs: int
    hidden_sizes: Sequence[int]
    n_outputs: int
    #: One for all the hidden layers, or one for each.
    activation: str | Sequence[str]
    dropout: float

    @property
    def names(self) -> list[str]:
        """The layers of ``coefs_``, in order. Each has the arrays "<name>.weights" and "<name>.bias"."""
        return self._dense_names

    @property
    def output_names(self) -> list[str]:
        """The layers that give outputs."""
        return ["output"]

    @property
    def widths(self) -> list[int]:
        """The width of the first dense layer's input, and then of each dense layer."""
        return [self.n_inputs, *self.hidden_sizes, self.n_outputs]

    @property
    def n_weights(self) -> int:
        return sum(int(a) * int(b) for a, b in itertools.pairwise(self.widths))

    @property
    def activations(self) -> Sequence[str]:
        return [self.activation] * len(self.hidden_sizes) if isinstance(self.activation, str) else self.activation

    def initialise(self, rng: np.random.Generator) -> State:
        weights = dict[str, Array]()
        for name, shape in zip(self._dense_names, itertools.pairwise(self.widths), strict=True):
            weights |= dense_arrays(name, random_weights(rng, shape, shape[0] ** -0.5), aligned_zeros(shape[1:]))
        return new_state(rng, weights)

    def layers(self, parameters: Parameters) -> list[Layer]:
        """All the layers, as they train: the last is linear."""
        layers = self._make_layers(parameters)
        # The engine sees to it that edited weights fit each other, but not that they still give every output.
        if (width := layers[-1].width) != self.n_outputs:
            raise ValueError(f"The last of coefs_ has a shape that gives {width} outputs, not {self.n_outputs}.")
        return layers

    def feature_layers(self, parameters: Parameters) -> list[Layer]:
        return self.layers(parameters)[:-1]

    def set_gates(self, state: State, gates: Array) -> None:
        """Give each input a fixed factor, until `scale_inputs` absorbs it."""
        state["fixed"]["gates"] = gates
        state["weights"][f"{self.names[0]}.weights"] /= np.sqrt(np.mean(gates**2))  # keeps its variance

    def scale_inputs(self, weights: dict[str, Array], factors: Array) -> None:
        """Make a factor for each input part of the weights."""
        weights[f"{self.names[0]}.weights"] *= factors[:, None]

    def scale_outputs(self, weights: dict[str, Array], factor: Array | float, term: Array) -> None:
        for name in self.output_names:
            weights[f"{name}.weights"] *= factor
            weights[f"{name}.bias"][:] = weights[f"{name}.bias"] * factor + term

    @property
    def _dense_names(self) -> list[str]:
        return [*(f"hidden{n}" for n in range(len(self.hidden_sizes))), "output"]

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        hidden = (parameters.dense(f"hidden{n}", each, self.dropout) for n, each in enumerate(self.activations))
        return [*hidden, parameters.dense("output")]


def dense_arrays(name: str, weights: Array, bias: Array) -> dict[str, Array]:
    return {f"{name}.weights": weights, f"{name}.bias": bias}
