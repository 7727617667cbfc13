"""What "auto" chooses for an RBM, and where its training starts. Both are judged from a few rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdeep._algorithms import BLOCK_CELLS, outputs
from skdeep._algorithms.energy.units import Units
from skdeep._backends import Array, Backend, Distribution, aligned_zeros, trainable
from skdeep._base import Settings
from skdeep._training import State, TrainingData, epochs, new_state, random_weights
from skdeep._training.probes import evenly_spaced

#: Fewer rows than this say too little about a column's spread.
_FEWEST_ROWS = 10
#: Up to this size, "auto" pays for tempering. Wider tables mixed well without it.
_MOST_WEIGHTS_TEMPERED = 10_000
#: The mean of a hidden unit that has no input.
_RESTING = {"bernoulli": 0.5, "rectified": 0.8, "gaussian": 0.0}


def rbm_defaults(backend: Backend, data: TrainingData, chosen: Callable[..., Any]) -> Settings:
    """``chosen(name, default)`` is the user's value of a parameter, or the default in place of "auto"."""
    width, hidden = data.inputs.width, chosen("hidden")
    sample = outputs(backend, data.inputs, evenly_spaced(data.rows, min(BLOCK_CELLS // width + 16, 256)))
    numbers = sample[:, : width - sum(data.one_hot)]
    is_binary = data.unit_range and _looks_binary(numbers)
    visible = chosen("visible", "bernoulli" if is_binary else "gaussian")
    if visible == "bernoulli" and not data.unit_range:
        raise ValueError("visible='bernoulli' needs data in [0, 1]. Scale X, or use visible='auto'.")
    n_hidden = chosen("n_components", min(max(2 * width, 256), 1024))
    batch_size = chosen("batch_size", int(np.clip(data.n_rows // 100, 16, 64)))

    # A few categories that follow from each other make modes that a plain chain never leaves.
    is_tempered = max(data.one_hot, default=0) > 1 and width * n_hidden <= _MOST_WEIGHTS_TEMPERED
    # Between unbounded units, a persistent chain explodes as soon as an update overshoots.
    algorithm = chosen("algorithm", "cd" if hidden != "bernoulli" else "tempering" if is_tempered else "pcd")
    if visible == "bernoulli":
        deviation, rate = 1.0, 0.2 if hidden == "bernoulli" else 0.03
    elif hidden == "bernoulli":
        deviation = _spread(numbers) / (2 if _sees_detail(hidden, n_hidden, chosen("sparsity")) else 1)
        # Units that learn the same direction push together, and overshoot.
        n_alike = n_hidden * _widest(sample) ** 2 / (sample.var(axis=0, dtype=float).sum() or 1)
        rate = min(0.25 / n_hidden**0.5, 1.5 / max(float(n_alike), 1))
    else:
        deviation, rate = _stable_settings(sample, chosen("deviation"), _spread(numbers), algorithm != "cd")
        rate = min(rate, 1 / n_hidden) * min(batch_size / 16, 1)
    # Uncentred, steady columns switch the hidden units off. Centred, a sparsity cost reaches only the biases.
    is_centered = not (is_binary if visible == "bernoulli" else chosen("sparsity"))
    return {
        "n_components": n_hidden,
        "visible": visible,
        "deviation": deviation,
        "centered": is_centered,
        "algorithm": algorithm,
        "alpha": 0.0,
        "batch_size": batch_size,
        "learning_rate": rate * (1 - chosen("momentum")),
        "max_iter": epochs(
            data.n_rows, batch_size, 3 * width * n_hidden, usual=30, fewest_steps=max(1000, 3 * n_hidden)
        ),
    }


def initial_state(
    backend: Backend,
    data: TrainingData,
    visible: Units,
    hidden: Units,
    settings: Settings,
    sparsity: float | None,
    rng: np.random.Generator,
) -> State:
    state, inputs, shape = new_state(rng), data.inputs, (data.inputs.width, n_hidden := settings["n_components"])
    bernoulli = visible.kind == Distribution.BERNOULLI
    # From tiny weights, the hidden units over a few columns would all learn the same feature.
    weights = random_weights(rng, shape, min(0.1, 0.3 * shape[0] ** -0.5 if bernoulli else max(shape) ** -0.5))
    weights[: visible.n_plain(shape[0])] /= visible.std
    # Each visible unit starts at its column's mean. Otherwise the hidden units are spent on learning that.
    rows = evenly_spaced(data.rows, 20_000 if visible.groups else 1000)
    sample = outputs(backend, inputs, rows) if inputs.below else inputs.table[rows]
    visible_mean = sample.astype(float).mean(axis=0)[None]
    hidden_mean = np.full((1, n_hidden), sparsity or _RESTING[settings["hidden"]])
    visible_bias = visible.fields(visible_mean, len(rows))[0]
    hidden_bias: Array = hidden.fields(hidden_mean)[0] if sparsity else np.zeros(n_hidden)
    # Thresholds that all lay at the centre of the data could not tell its middle from its rim.
    if not bernoulli and _sees_detail(settings["hidden"], n_hidden, sparsity):
        hidden_bias = rng.normal(0, 3, shape[1:])
        hidden_mean = hidden.means(hidden_bias[None])
    if settings["centered"]:
        visible_bias -= weights @ hidden_mean[0]
        hidden_bias -= visible_mean[0] @ weights
    state["weights"] = {"weights": weights, "visible_bias": visible_bias, "hidden_bias": hidden_bias}
    state["fixed"]["visible_mean"], state["moments"]["hidden_mean"] = map(trainable, (visible_mean, hidden_mean))
    state["chains"]["states"] = aligned_zeros((0, n_hidden))
    return state


def _stable_settings(sample: Array, deviation: float | None, spread: float, is_persistent: bool) -> tuple[float, float]:
    """A deviation and a rate for two unbounded layers. The rows' widest direction is the first to overshoot."""
    widest = _widest(sample)
    deviation = deviation or (max(spread, widest / 4) if is_persistent else spread)
    rate = 1 / max(4 * (widest / deviation) ** 2, 100)
    return deviation, rate / 10 if is_persistent else rate


def _sees_detail(hidden: str, n_hidden: int, sparsity: float | None) -> bool:
    """Few active hidden units would saturate in trying to span the data finely, and unbounded ones be unstable."""
    return hidden == "bernoulli" and n_hidden >= 32 and not sparsity


def _looks_binary(numbers: Array) -> bool:
    """Whether values in [0, 1] vary at least two thirds as much as coins would. A coin's noise drowns finer detail."""
    means = numbers.mean(axis=0, dtype=float)
    return len(numbers) < _FEWEST_ROWS or bool(3 * numbers.var(axis=0, dtype=float).sum() >= 2 * means @ (1 - means))


def _widest(sample: Array) -> float:
    """The standard deviation of the first principal component."""
    return float(np.linalg.norm(sample - sample.mean(axis=0, dtype=float), 2)) / len(sample) ** 0.5


def _spread(numbers: Array) -> float:
    """The standard deviation, for normal columns. Large distances count for more, so sparse ones do not seem narrow."""
    centred = numbers - numbers.mean(axis=0, dtype=float)
    if len(numbers) < _FEWEST_ROWS or not centred.any():
        return 1.0
    return float(np.sqrt((centred**4).sum() / (centred**2).sum() / 3))
