"""What training keeps between calls. It is stored with the model, so it is only dicts, lists, numbers and arrays."""

from typing import NotRequired, TypedDict

import numpy as np

from skdeep._backends.arrays import aligned_empty, aligned_zeros, trainable
from skdeep._backends.operations import Array, Optimiser, Parameter


class Progress(TypedDict):
    #: With `steps`, it decides every shuffle and every random number, so no generator is stored.
    seed: int
    steps: int
    #: The optimiser's moments, by the name of their parameter.
    moments: dict[str, list[Array]]


class Generator(TypedDict):
    """What a network needs to make up rows, from the bottom up."""

    #: Each is a layer's units by those below.
    weights: list[Array]
    #: Of the input, and of each hidden layer but the top one.
    biases: list[Array]
    #: Rows: those of the top RBM's visible and hidden units.
    means: list[Array]
    #: The kind and deviation of the input's units, and the sizes of their one-hot groups.
    visible: str
    deviation: float
    groups: list[int]


class Member(Progress):
    """One network of an ensemble."""

    coefs: list[Array]
    intercepts: list[Array]
    #: The waves and the input factors of the numeric embedding, or nothing.
    embedding: list[Array]
    #: While it trains, a factor for each input. They then become part of the weights.
    gates: NotRequired[Array]
    generator: NotRequired[Generator]


def new_progress(rng: np.random.Generator) -> Progress:
    return Progress(seed=int(rng.integers(2**63)), steps=0, moments={})


def random_weights(rng: np.random.Generator, shape: tuple[int, int], deviation: float) -> Array:
    """Uniform around zero."""
    weights = rng.random(dtype=np.float32, out=aligned_empty(shape))
    weights -= 0.5
    weights *= deviation * 12**0.5
    return weights


def fixed(value: Array) -> Parameter:
    """A parameter to predict with. It is read in place unless someone has changed its layout."""
    value = np.ascontiguousarray(value, np.float32)
    return Parameter(value[None] if value.ndim == 1 else value)


def learnt(value: Array, name: str, progress: Progress, optimiser: Optimiser) -> Parameter:
    """A parameter to train, in place. Its moments start at zero, and again if the optimiser changes."""
    value = value[None] if value.ndim == 1 else value
    moments = progress["moments"].get(name, [])
    if len(moments) != optimiser.n_moments:
        moments = [aligned_zeros(value.shape) for _ in range(optimiser.n_moments)]
    progress["moments"][name] = moments = [trainable(moment) for moment in moments]
    return Parameter(value, tuple(moments))
