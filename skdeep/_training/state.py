"""All that training changes. It is stored with the model, so it is only dicts, numbers and arrays."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from skdeep._algorithms import Dense
from skdeep._backends import Activation, Array, Optimiser, Parameter, aligned_empty, aligned_zeros, trainable

type Tag = Literal["weights", "moments", "chains", "fixed"]
TAGS: tuple[Tag, ...] = "weights", "moments", "chains", "fixed"


class State(TypedDict):
    """One network or machine: named arrays, under the tag that says what each is."""

    #: With `steps`, it decides every shuffle and every random number, so no generator is stored.
    seed: int
    steps: int
    #: What gradients change.
    weights: dict[str, Array]
    #: Running means, such as the optimiser's.
    moments: dict[str, Array]
    #: The states of persistent Markov chains.
    chains: dict[str, Array]
    #: What training only reads.
    fixed: dict[str, Array]
    #: How this member of an ensemble is trained unlike the others.
    variation: NotRequired[dict[str, float]]


def new_state(rng: np.random.Generator, weights: dict[str, Array] | None = None) -> State:
    return State(seed=int(rng.integers(2**63)), steps=0, weights=weights or {}, moments={}, chains={}, fixed={})


def copy_state(state: State) -> State:
    copy = state.copy()
    for tag in TAGS:
        copy[tag] = {name: _aligned_copy(array) for name, array in state[tag].items()}
    return copy


def without_optimiser(state: State) -> State:
    """The optimiser's moments are those that are numbered. Training makes them anew."""
    lean = state.copy()
    lean["moments"] = {name: array for name, array in state["moments"].items() if not name[-1].isdigit()}
    return lean


def _aligned_copy(array: Array) -> Array:
    copy = aligned_empty(np.shape(array))
    copy[...] = array
    return copy


def random_weights(rng: np.random.Generator, shape: tuple[int, int], std: float) -> Array:
    """Uniform around zero."""
    weights = rng.random(dtype=np.float32, out=aligned_empty(shape))
    weights -= 0.5
    weights *= std * 12**0.5
    return weights


def fixed(value: Array) -> Parameter:
    """A parameter to predict with. It is read in place unless someone has changed its layout."""
    value = np.ascontiguousarray(value, np.float32)
    return Parameter(value[None] if value.ndim == 1 else value)


class Parameters(NamedTuple):
    """Gives a state's weights by name: to predict with or, if there is an `optimiser`, to train in place."""

    state: State
    optimiser: Optimiser | None = None

    def __call__(self, name: str) -> Parameter:
        weights = self.state["weights"]
        if self.optimiser is None:
            return fixed(weights[name])
        weights[name] = trainable(weights[name])
        return self._with_moments(name, weights[name])

    def dense(self, name: str, activation: str = "identity", dropout: float = 0.0) -> Dense:
        return Dense(self(f"{name}.weights"), self(f"{name}.bias"), Activation[activation.upper()], dropout)

    def joined(self, name: str, first: str, second: str) -> Parameter:
        """Two arrays, one above the other, as one parameter. In training they become views of it."""
        weights = self.state["weights"]
        value = trainable(np.concatenate([weights[first], weights[second]]))
        if self.optimiser is not None:
            weights[first], weights[second] = np.split(value, [len(weights[first])])
        return self._with_moments(name, value)

    def _with_moments(self, name: str, value: Array) -> Parameter:
        value, moments = value[None] if value.ndim == 1 else value, self.state["moments"]
        names = [f"{name}.{n}" for n in range(self.optimiser.n_moments if self.optimiser else 0)]
        moments |= {each: aligned_zeros(value.shape) for each in names if each not in moments}
        return Parameter(value, tuple(moments[each] for each in names))
