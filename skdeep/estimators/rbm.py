"""The restricted Boltzmann machine."""

from functools import partial as bind
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit

from skdeep.algorithms.contrastive import RBM, ContrastiveDivergence
from skdeep.algorithms.inference import in_order, outputs
from skdeep.algorithms.layers import Dense, Layer
from skdeep.backends.arrays import aligned_zeros, trainable
from skdeep.backends.operations import Activation, Array, Distribution, Epoch, Optimiser, Solver
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.columns import Columns
from skdeep.estimators.data import Data, Given
from skdeep.estimators.storage import public
from skdeep.training.loop import Learner, Plan, train
from skdeep.training.schedules import epochs
from skdeep.training.state import fixed, learnt, new_progress, random_weights

#: Persistent chains give no loss as they learn, so each epoch reconstructs this many rows.
_PROBE_ROWS = 64


@public
@p.estimator
class RBMTransformer(MinibatchEstimator):
    """A restricted Boltzmann machine, whose hidden units' probabilities are the features.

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
        "The visible units. 'bernoulli' needs data in [0, 1]; 'gaussian' units have unit variance. "
        "'auto' takes the first if the preprocessed data allows it.",
        structural=True,
    )
    algorithm: str = p.parameter(
        "pcd",
        p.one_of("pcd", "cd"),
        "Contrastive divergence with persistent chains, or with chains that start at the data.",
    )
    k: int = p.parameter(1, p.COUNT, "Gibbs steps in each update.")
    momentum: float = p.parameter(0.0, p.SHARE, "The share of each update that carries over into the next.")

    _trained = "components_", "intercept_hidden_", "intercept_visible_", "_chains", "_progress"
    _attributes: ClassVar = {
        "components_ : ndarray of shape (n_components, n_visible)": "The weights.",
        "intercept_hidden_ : ndarray of shape (n_components,)": "The hidden biases.",
        "intercept_visible_ : ndarray of shape (n_visible,)": "The visible biases.",
    }

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored."""
        return self._fit(Given(X, None, sample_weight))

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. y is ignored."""
        return self._fit(Given(X, None, sample_weight), partial=True)

    def inverse_transform(self, X: Any) -> Array:
        """Return the expected visible values, in the original units, for the hidden values X."""
        return self._decode(X, self._decoder())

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
        return self.settings_["visible"] == "gaussian"

    def _choose(self, data: Data, partial: bool) -> dict[str, Any]:
        visible = self.visible if self.visible != "auto" else "bernoulli" if data.unit_range else "gaussian"
        if visible == "bernoulli" and not data.unit_range:
            raise ValueError("visible='bernoulli' needs data in [0, 1]. Scale X, or use visible='auto'.")
        batch_size = self._given("batch_size", int(np.clip(len(data.rows) // 100, 16, 64)))
        # Gaussian units are unbounded, and overshoot unless the rate falls as hidden units are added.
        rate = 0.2 if visible == "bernoulli" else min(0.05, 2 / self.n_components)
        return {
            "visible": visible,
            "alpha": 0.0,
            "batch_size": batch_size,
            "learning_rate": rate * (1 - self.momentum),
            "max_iter": epochs(
                len(data.rows), batch_size, 3 * self._count_weights(data.inputs.width), usual=30, fewest_steps=1000
            ),
        }

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, partial: bool) -> None:
        self._progress = new_progress(rng)
        shape, bernoulli = (data.inputs.width, self.n_components), self.settings_["visible"] == "bernoulli"
        # From tiny weights, the hidden units over a few columns would all learn the same feature.
        self.components_ = random_weights(
            rng, shape, min(0.1, 0.3 * shape[0] ** -0.5 if bernoulli else max(shape) ** -0.5)
        ).T
        self.intercept_hidden_ = aligned_zeros((self.n_components,))
        # Each visible unit starts at its column's mean. Otherwise the hidden units are spent on learning that.
        sample = data.rows[:: len(data.rows) // 1000 + 1]
        inputs = data.inputs
        means = (
            (outputs(self._backend(), inputs, sample) if inputs.below else inputs.table[sample])
            .astype(float)
            .mean(axis=0)
        )
        if bernoulli:
            means = logit((np.clip(means, 0, 1) * len(sample) + 0.5) / (len(sample) + 1))
        self.intercept_visible_ = trainable(means)
        self._chains = aligned_zeros((0, self.n_components))

    def _train(self, data: Data, plan: Plan, partial: bool) -> list[float]:
        optimiser = Optimiser(Solver.SGD, self.momentum, self.settings_["alpha"])
        arrays = [trainable(array) for array in (self.components_.T, self.intercept_visible_, self.intercept_hidden_)]
        self.components_, self.intercept_visible_, self.intercept_hidden_ = arrays[0].T, *arrays[1:]
        weights, visible_bias, hidden_bias = (
            learnt(array, str(n), self._progress, optimiser) for n, array in enumerate(arrays)
        )
        rbm = RBM(weights, visible_bias, hidden_bias, Distribution[self.settings_["visible"].upper()])
        missing = np.zeros((max(0, plan.batch_size - len(self._chains)), self.n_components), np.float32)
        self._chains = trainable(np.vstack([self._chains, missing]))

        chains = self._chains if self.algorithm == "pcd" else None
        backend = self._backend(training=True)
        learn = backend.compile(ContrastiveDivergence(rbm, data.inputs, self.k, optimiser, chains).learn)
        probe = in_order(data.rows[:: len(data.rows) // _PROBE_ROWS + 1], data.inputs.width)
        errors = np.empty((len(probe.order), 1), np.float32)
        reconstruct = backend.compile(bind(rbm.reconstruct, data.inputs, errors))

        def run(epoch: Epoch) -> float:
            learn(epoch)
            reconstruct(probe)
            return 2 * float(errors.mean())

        return train([Learner(run, data.rows, [parameter.value for parameter in rbm[:3]], self._progress)], plan).losses

    def _rbm(self) -> RBM:
        self._check_fitted()
        visible = Distribution[self.settings_["visible"].upper()]
        return RBM(fixed(self.components_.T), fixed(self.intercept_visible_), fixed(self.intercept_hidden_), visible)

    def _encoder(self) -> list[Layer]:
        rbm = self._rbm()
        return [Dense(rbm.weights, rbm.hidden_bias, Activation.LOGISTIC)]

    def _decoder(self) -> list[Layer]:
        rbm = self._rbm()
        return [Dense(rbm.weights, rbm.visible_bias, rbm.visible_activation, tied=True)]
