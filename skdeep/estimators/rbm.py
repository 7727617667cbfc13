"""The restricted Boltzmann machine."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from skdeep._algorithms.blocks import reading
from skdeep._algorithms.energy import contrastive
from skdeep._algorithms.energy.likelihood import free_energy
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.inference import BLOCK_CELLS, evaluate, outputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._backends.arrays import aligned_zeros, trainable
from skdeep._backends.operations import Array, Distribution, Optimiser, Parameter, Solver
from skdeep._training.loop import train
from skdeep._training.plan import History, Learner, Plan
from skdeep._training.probes import evenly_spaced, probed
from skdeep._training.schedules import epochs
from skdeep._training.state import fixed, learnt, new_progress, random_weights
from skdeep.estimators import limits
from skdeep.estimators import parameters as p
from skdeep.estimators.columns import Columns
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.generative import Generative
from skdeep.estimators.storage import public
from skdeep.estimators.visible import looks_binary, noise_for

#: The most rows, of either kind, behind the free-energy gap.
_GAP_ROWS = 2000
#: Up to this size, "auto" pays for tempering. Wider tables mixed well without it.
_MOST_WEIGHTS_TEMPERED = 10_000
#: The mean of a hidden unit that has no input.
_RESTING = {"bernoulli": 0.5, "rectified": 0.8, "gaussian": 0.0}


@public
@p.estimator
class RBMTransformer(Generative):
    """A restricted Boltzmann machine, whose hidden units are the features.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import RBMTransformer
    >>> RBMTransformer(32, max_iter=5).fit_transform(load_digits().data).shape
    (1797, 32)
    """

    n_components: int = p.parameter(256, p.COUNT, "The number of hidden units.", structural=True, kw_only=False)
    visible: str = p.parameter(
        "auto",
        p.one_of("auto", "bernoulli", "gaussian"),
        "The units for numeric columns. 'bernoulli' needs data in [0, 1]. 'auto' takes it for data that is often at "
        "or near those ends, such as pixels, and otherwise 'gaussian'. A categorical column is always a one-hot group.",
        structural=True,
    )
    deviation: float | str = p.parameter(
        "auto",
        p.POSITIVE | p.AUTO,
        "The noise of Gaussian visible units, in preprocessed units. The model sees no finer detail, but with less "
        "noise its chains mix more slowly. 'auto' is about half of the columns' spread, and more for under 128 "
        "hidden units, or ones that are not Bernoulli.",
        structural=True,
    )
    hidden: str = p.parameter(
        "bernoulli",
        p.one_of("bernoulli", "rectified", "gaussian"),
        "The hidden units. Their features are probabilities, max(0, z) and z. A rectified unit is a Gaussian one "
        "that cannot be negative.",
        structural=True,
    )
    algorithm: str = p.parameter(
        "auto",
        p.one_of("auto", "pcd", "cd", "tempering"),
        "Contrastive divergence with persistent chains, with chains that start at the data, or with persistent "
        "chains at ten temperatures, which mix better at several times the cost. 'auto' is 'tempering' for a table "
        "with categories if the machine has up to 10,000 weights, and otherwise 'pcd'.",
    )
    k: int = p.parameter(1, limits.STEPS_IN_AN_UPDATE, "Gibbs steps in each update.")
    momentum: float = p.parameter(0.0, p.SHARE, "The share of each update that carries over into the next.")
    centered: bool | str = p.parameter(
        "auto",
        p.BOOLEAN | p.AUTO,
        "Whether the gradient treats each unit as its distance from its mean. That makes a better density model, "
        "but the features of pixels are denser, and serve a classifier less well. "
        "'auto' is False for such data, which is at or near 0 and 1, and otherwise True.",
    )
    sparsity: float | None = p.parameter(
        None, p.FRACTION | p.NONE, "The mean that each Bernoulli hidden unit is drawn towards."
    )

    __metadata_request__fit = {"X_val": True, "sample_weight_val": True}  # noqa: RUF012
    _trained = "components_", "intercept_hidden_", "intercept_visible_", "_chains", "_means", "_progress"
    _validation_curve = "free_energy_gap_", "free-energy gap", 1
    _attributes: ClassVar = {
        "components_ : ndarray of shape (n_components, n_visible)": "The weights.",
        "intercept_hidden_ : ndarray of shape (n_components,)": "The hidden biases.",
        "intercept_visible_ : ndarray of shape (n_visible,)": "The visible biases. A Gaussian unit's mean is its total "
        "input times the square of its deviation.",
        "free_energy_gap_ : list of float": "For each epoch that had X_val, how far its mean free energy lay above "
        "that of X, on up to 2,000 rows of each. A gap that keeps growing shows overfitting.",
    }

    def fit(
        self, X: Any, y: None = None, sample_weight: Any = None, *, X_val: Any = None, sample_weight_val: Any = None
    ) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored.

        `X_val` only serves to record ``free_energy_gap_``.
        """
        return self._fit(FitArguments(X, None, sample_weight), FitArguments(X_val, None, sample_weight_val))

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. y is ignored."""
        return self._fit(FitArguments(X, None, sample_weight), incremental=True)

    def inverse_transform(self, X: Any) -> Array:
        """Return the expected visible values, in the original units, for the hidden values X."""
        rbm = self._rbm()
        return self._decode(X, lambda h: evaluate(self._backend(), rbm.visible_means, [h], rbm.shape[0]))

    def _check_range(self, columns: Columns, first: bool) -> None:
        low, high = columns.bounds
        if self.visible == "bernoulli" and (low < 0 or high > 1):
            raise ValueError(
                f"visible='bernoulli' needs data in [0, 1], but X ranges from {low:g} to {high:g}. "
                "Scale X, or use visible='auto'."
            )
        if not first and self.settings_["visible"] == "bernoulli":
            self.preprocessor_._check_near_unit_range(columns)

    def _widths(self, n_inputs: int) -> list[int]:
        return [n_inputs, self.n_components]

    def _may_diverge(self) -> bool:
        return not self.settings_["visible"] == self.settings_["hidden"] == "bernoulli"

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        width = data.inputs.width
        sample = outputs(self._backend(), data.inputs, evenly_spaced(data.rows, min(BLOCK_CELLS // width + 16, 256)))
        numbers = sample[:, : width - sum(data.one_hot)]
        binary = data.unit_range and looks_binary(numbers)
        bernoulli = self._given("visible", "bernoulli" if binary else "gaussian") == "bernoulli"
        if bernoulli and not data.unit_range:
            raise ValueError("visible='bernoulli' needs data in [0, 1]. Scale X, or use visible='auto'.")
        # A few categories that follow from each other make modes that a plain chain never leaves.
        tempered = max(data.one_hot, default=0) > 1 and self._count_weights(width) <= _MOST_WEIGHTS_TEMPERED
        batch_size = self._given("batch_size", int(np.clip(data.n_rows // 100, 16, 64)))
        # Gaussian units are unbounded, and overshoot unless the rate falls as hidden units are added.
        rate = 0.2 if bernoulli else min(0.05, 2 / self.n_components)
        if self.hidden != "bernoulli":
            rate = 0.03 if bernoulli else min(0.01, 1 / max(self._widths(width)))
        return {
            "visible": "bernoulli" if bernoulli else "gaussian",
            "deviation": 1.0 if bernoulli else noise_for(numbers, 1.35 * 0.4 ** self._fineness()),
            "centered": not (bernoulli and binary),  # or columns that vary little would switch the hidden units off
            "algorithm": "tempering" if tempered else "pcd",
            "alpha": 0.0,
            "batch_size": batch_size,
            "learning_rate": rate * (1 - self.momentum),
            "max_iter": epochs(data.n_rows, batch_size, 3 * self._count_weights(width), usual=30, fewest_steps=1000),
        }

    def _fineness(self) -> float:
        """From 0 to 1, how much detail to look for in Gaussian columns.

        A few hidden units would saturate in trying to span the data finely, and unbounded ones would be unstable.
        """
        return float(np.interp(math.log2(self.n_components), [3, 7], [0, self.hidden == "bernoulli"]))

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> None:
        self._progress = new_progress(rng)
        shape, bernoulli = (data.inputs.width, self.n_components), self.settings_["visible"] == "bernoulli"
        # From tiny weights, the hidden units over a few columns would all learn the same feature.
        weights = random_weights(rng, shape, min(0.1, 0.3 * shape[0] ** -0.5 if bernoulli else max(shape) ** -0.5))
        self.components_, self._groups = weights.T, list(data.one_hot)
        visible, hidden = self._units()
        weights[: visible.n_plain(shape[0])] /= visible.deviation
        # Each visible unit starts at its column's mean. Otherwise the hidden units are spent on learning that.
        sample = evenly_spaced(data.rows, 20_000 if self._groups else 1000)
        inputs = data.inputs
        means = (outputs(self._backend(), inputs, sample) if inputs.below else inputs.table[sample]).astype(float)
        self._means = [
            means.mean(axis=0)[None],
            np.full((1, self.n_components), self.sparsity or _RESTING[self.hidden]),
        ]
        self.intercept_visible_ = visible.fields(self._means[0], len(sample))[0]
        self.intercept_hidden_ = hidden.fields(self._means[1])[0] if self.sparsity else np.zeros(self.n_components)
        # Thresholds that all lay at the centre of the data could not tell its middle from its rim.
        if not (bernoulli or self.sparsity) and (fineness := self._fineness()):
            self.intercept_hidden_ = rng.normal(0, 2 * fineness, self.n_components)
            self._means[1] = hidden.means(self.intercept_hidden_[None])
        if self.settings_["centered"]:
            self.intercept_visible_ -= weights @ self._means[1][0]
            self.intercept_hidden_ -= self._means[0][0] @ weights
        self._chains = aligned_zeros((0, self.n_components))

    def _train(self, data: Data, plan: Plan, incremental: bool) -> History:
        if self.sparsity and self.hidden != "bernoulli":
            raise ValueError("sparsity needs hidden='bernoulli'.")
        optimiser = Optimiser(Solver.SGD, self.momentum, self.settings_["alpha"])
        arrays = [trainable(array) for array in (self.components_.T, self.intercept_visible_, self.intercept_hidden_)]
        self.components_, self.intercept_visible_, self.intercept_hidden_ = arrays[0].T, *arrays[1:]
        self._means = list(map(trainable, self._means))
        rbm = self._assemble([learnt(array, str(n), self._progress, optimiser) for n, array in enumerate(arrays)])

        backend = reading(data.inputs, self._backend(training=True))
        centered = self.settings_["centered"]
        contrast = contrastive.ContrastiveUpdate(
            rbm, optimiser, self._means[0], self._means[1], centered, self.sparsity
        )
        learn = backend.compile(
            partial(contrastive.learn_rbm, contrast, data.inputs, self._sampler(rbm, plan.batch_size))
        )
        run = probed(learn, backend, partial(contrastive.reconstruct, rbm, data.inputs), data.rows)
        held_out = data.validation
        gap = held_out and (lambda _: np.r_[self._mean_free_energy(rbm, held_out) - self._mean_free_energy(rbm, data)])
        return train([Learner(run, data.rows, [each.value for each in rbm[:3]], self._progress, gap)], plan)

    def _sampler(self, rbm: RBM, batch_size: int) -> Callable[..., None]:
        algorithm = self.settings_["algorithm"]
        if algorithm == "cd":
            return partial(contrastive.divergence, rbm, self.k)
        count = batch_size * (contrastive.TEMPERATURES if algorithm == "tempering" else 1)
        missing = np.zeros((max(0, count - len(self._chains)), self.n_components), np.float32)
        self._chains = trainable(np.vstack([self._chains, missing]))
        if algorithm == "pcd":
            return partial(contrastive.persistence, rbm, self.k, self._chains)
        count = len(self._chains) // contrastive.TEMPERATURES * contrastive.TEMPERATURES
        return partial(contrastive.tempering, self._annealing_path(rbm), self.k, self._chains[:count])

    def _mean_free_energy(self, rbm: RBM, data: Data) -> float:
        rows, backend = evenly_spaced(data.rows, _GAP_ROWS), self._backend()
        blocks = np.array_split(rows, len(rows) // 256 + 1)
        energies = np.concatenate([free_energy(backend, rbm, outputs(backend, data.inputs, each)) for each in blocks])
        return float(
            np.average(energies, weights=None if data.inputs.weights is None else data.inputs.weights[rows, 0])
        )

    def _units(self) -> tuple[Units, Units]:
        visible, hidden = (Distribution[self.settings_[name].upper()] for name in ("visible", "hidden"))
        deviation = float(self.settings_["deviation"]) if visible == Distribution.GAUSSIAN else 1.0
        return Units(visible, self._groups, deviation), Units(hidden)

    def _assemble(self, parameters: list[Parameter]) -> RBM:
        weights, visible_bias, hidden_bias = parameters
        rows = self._means[0].shape, (1, self.settings_["n_components"])
        expected, shapes = [(rows[0][1], rows[1][1]), *rows], [each.value.shape for each in parameters]
        if shapes != expected:
            raise ValueError(
                f"components_ and the intercepts must keep their shapes: {expected[0][::-1]} and its sides."
            )
        return RBM(weights, visible_bias, hidden_bias, *self._units())

    def _rbm(self) -> RBM:
        self._check_fitted()
        return self._assemble(list(map(fixed, (self.components_.T, self.intercept_visible_, self.intercept_hidden_))))

    def _annealing_path(self, rbm: RBM | None = None) -> AnnealingPath:
        rbm = rbm or self._rbm()
        return AnnealingPath(rbm, rbm.visible.fields(self._means[0]))

    def _seed(self) -> int:
        return self._progress["seed"]

    def _encoder(self) -> list[Layer]:
        rbm = self._rbm()
        return [Dense(rbm.weights, rbm.hidden_bias, rbm.hidden.activation)]

    def _upgrade(self, version: int) -> None:
        if version < 2 and self.__sklearn_is_fitted__():  # it had no one-hot groups, and kept no means
            self.settings_ |= {"hidden": "bernoulli", "deviation": 1.0, "centered": False, "algorithm": self.algorithm}
            self._groups, self.free_energy_gap_ = [], list[float]()
            visible_means = self._units()[0].means(np.array([self.intercept_visible_]))
            self._means = [visible_means, np.full((1, len(self.components_)), _RESTING["bernoulli"])]
