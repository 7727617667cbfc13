"""The restricted Boltzmann machine."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from skdeep._algorithms import Dense, Layer, evaluate
from skdeep._algorithms.energy import chains, likelihood
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.energy.strata import Strata, find_strata, sample_by_stratum, update_strata
from skdeep._algorithms.energy.units import Units
from skdeep._backends import Array, Distribution, Optimiser, Solver
from skdeep._base import BaseDeepEstimator, FitArguments, Settings, check_codes, check_output, weights_attribute
from skdeep._training import Parameters, Plan, State, TrainingData
from skdeep._utils import limits, parameters as p, versioned
from skdeep.energy._rbm_defaults import initial_state, rbm_defaults
from skdeep.energy._rbm_trainer import RBMTrainer, build_rbm
from skdeep.preprocessing._marginals import Marginals, encoded_sample
from skdeep.preprocessing._matrices import dense, missing_mask
from skdeep.preprocessing._tables.columns import Columns

#: The most states to enumerate, times the other layer's width: by default a few seconds' work, and on request minutes'.
_EXACT_WORK, _MOST_EXACT_WORK = 2**27, 2**34
_MOST_HIDDEN_TO_ENUMERATE = 10


@versioned
@p.estimator
class RBMTransformer(BaseDeepEstimator):
    """A restricted Boltzmann machine, whose hidden units are the features.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import RBMTransformer
    >>> RBMTransformer(32, max_iter=5).fit_transform(load_digits().data).shape
    (1797, 32)
    """

    n_components: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "The number of hidden units. 'auto' is twice the number of visible ones, from 256 to 1,024.",
        structural=True,
        kw_only=False,
    )
    visible: str = p.parameter(
        "auto",
        p.one_of("auto", "bernoulli", "gaussian"),
        "The units for numeric columns. 'bernoulli' needs data in [0, 1]. 'auto' takes it for data that is mostly at "
        "or near those ends, such as pen strokes, and otherwise 'gaussian'. "
        "A categorical column is always a one-hot group.",
        structural=True,
    )
    deviation: float | str = p.parameter(
        "auto",
        p.POSITIVE | p.AUTO,
        "The standard deviation of Gaussian visible units, in preprocessed units. The model sees no finer detail, but "
        "with less noise its chains mix more slowly. 'auto' is half of the columns' spread, or all of it for under "
        "32 hidden units, sparse ones, or ones that are not Bernoulli.",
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
        "chains at ten temperatures, which mix better at several times the cost. 'auto' is 'cd' for hidden units "
        "that are not Bernoulli, 'tempering' for a table with categories if the machine has up to 10,000 weights, "
        "and otherwise 'pcd'.",
    )
    k: int = p.parameter(1, limits.STEPS_IN_AN_UPDATE, "Gibbs steps in each update.")
    momentum: float = p.parameter(0.0, p.SHARE, "The share of each update that carries over into the next.")
    centered: bool | str = p.parameter(
        "auto",
        p.BOOLEAN | p.AUTO,
        "Whether the gradient treats each unit as its distance from its mean. That makes a better density model, "
        "but the features of binary data are denser, and serve a classifier less well. "
        "'auto' is False for such data, which is at or near 0 and 1, and for Gaussian units under sparsity.",
    )
    sparsity: float | None = p.parameter(
        None, p.FRACTION | p.NONE, "The mean that each Bernoulli hidden unit is drawn towards."
    )

    components_ = weights_attribute("weights")
    intercept_visible_ = weights_attribute("visible_bias")
    intercept_hidden_ = weights_attribute("hidden_bias")

    __metadata_request__fit = {"X_val": True, "sample_weight_val": True}  # noqa: RUF012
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
        return self._fit(FitArguments(X, None, sample_weight, X_val=X_val, sample_weight_val=sample_weight_val))

    def inverse_transform(self, X: Any) -> Array:
        """Return the expected visible values, in the original units, for the hidden values X."""
        rbm = self._rbm()
        codes = check_codes(X, rbm.shape[1])
        means = evaluate(self._backend(), rbm.visible_means, [codes], rbm.shape[0])
        return self._decode_states(means, codes.dtype, named=False)

    def sample(self, n_samples: int = 1, *, n_steps: int = 1000, smooth: bool = False, random_state: Any = None) -> Any:
        """Draw new rows from the model, in the original columns and units.

        Each row has a chain of its own, which takes `n_steps` Gibbs steps. The chains are shared out among
        up to 16 regions as the training rows were, and stay there, so that distant clusters keep their shares.
        With `smooth`, the last step gives expected values, such as grey pixels, instead of a draw.
        `random_state` defaults to the model's. A category that is too rare to have a unit is drawn as None.
        """
        p.check_arguments(n_samples=(n_samples, p.COUNT), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        path, seed = self._annealing_path(), self._draw_seed(random_state)
        limits.check_room_for_rows(n_samples, sum(path.rbm.shape), "n_samples")
        if self._strata:
            states, means = sample_by_stratum(
                self._backend(), path.rbm, self._strata, int(n_samples), int(n_steps), seed
            )
        else:
            free = np.broadcast_to(np.nan, (n_samples, path.rbm.shape[0]))
            states, means = chains.sample(self._backend(), path, free, int(n_steps), seed)
        return self._decode_states(means if smooth else self._draw_flags(states, means, seed), np.float64)

    def gibbs(self, X: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
        """Take Gibbs steps from each row of X, and return the new rows in the original columns and units.

        Each call draws new random numbers, unless it is given a `random_state`.
        """
        p.check_arguments(n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        (columns, dtype), rbm, rng = self._columns(X), self._rbm(), check_random_state(random_state)
        blocks = self.preprocessor_.encoder_.transform_blocks(columns)
        ends = [chains.gibbs(self._backend(), rbm, v, int(n_steps), self._draw_seed(rng)) for _, v in blocks]
        states, means = map(np.vstack, zip(*ends, strict=True))
        return self._decode_states(self._draw_flags(states, means, self._draw_seed(rng)), dtype)

    def free_energy(self, X: Any) -> Array:
        """Return each encoded row's free energy: its negated log probability, less the log partition function."""
        (columns, _), rbm = self._columns(X), self._rbm()
        blocks = self.preprocessor_.encoder_.transform_blocks(columns)
        return check_output(np.concatenate([likelihood.free_energy(self._backend(), rbm, v) for _, v in blocks]))

    @np.errstate(invalid="ignore", over="ignore")
    def score_samples(self, X: Any) -> Array:
        """Return each row's pseudo-likelihood: the sum of each cell's log probability, given the other cells.

        It involves no random numbers. A missing number adds nothing, and one beyond the range seen in training
        costs half its squared distance from that range.
        """
        (columns, dtype), rbm, scores = self._columns(X), self._rbm(), []
        for block, v in (encoder := self.preprocessor_.encoder_).transform_blocks(columns):
            v = v.clip(0, 1) if rbm.visible.kind == Distribution.BERNOULLI else v
            terms = likelihood.log_conditionals(self._backend(), rbm, v)
            terms[:, encoder.n_derived : encoder.n_continuous][dense(missing_mask(block.numbers))] = 0
            scores.append(terms.sum(axis=1) - encoder.numbers.outlier_costs(block.numbers))
        return check_output(np.concatenate(scores).astype(dtype))

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean of `score_samples`, which can compare machines with the same visible units."""
        return float(self.score_samples(X).mean(dtype=float))

    def log_likelihood(self, X: Any, *, method: str = "auto", n_steps: int = 10_000, n_chains: int = 100) -> Array:
        """Return each encoded row's log probability, or its log density under Gaussian units.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows. For values between 0 and 1, Bernoulli units give a lower bound on the mean over random roundings.

        method : {'auto', 'exact', 'forward', 'reverse'}, default='auto'
            How to find the partition function. 'exact' enumerates the smaller layer. 'forward' is annealed
            importance sampling, which tends to flatter the model. 'reverse' anneals back from `n_chains` rows of X,
            and tends to do the opposite. 'auto' is exact if that takes seconds, and otherwise forward.

        n_steps, n_chains : int, default=10000 and 100
            The length and number of the annealing runs. Raise `n_steps` until the two directions agree.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        methods = p.one_of("auto", "exact", "forward", "reverse")
        p.check_arguments(method=(method, methods), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        p.check_arguments(n_chains=(n_chains, p.COUNT))
        (columns, _), path, backend = self._columns(X), self._annealing_path(), self._backend()
        rbm, blocks = path.rbm, self.preprocessor_.encoder_.transform_blocks(columns)
        weights = np.concatenate([likelihood.log_weights(backend, rbm, v) for _, v in blocks])
        work = likelihood.count_states(rbm) * max(rbm.shape)
        if method == "exact" and work > _MOST_EXACT_WORK:
            raise ValueError("Neither layer has few enough states for method='exact'. Use 'forward' and 'reverse'.")
        if method == "exact" or (method == "auto" and work <= _EXACT_WORK):
            return weights - likelihood.exact_log_partition(rbm)
        limits.check_room_for_rows(n_chains, sum(rbm.shape), "n_chains")
        n_chains, n_steps = int(n_chains), int(n_steps)
        if method == "reverse":  # evenly through the ranks, so that the rows' order has no effect
            rows = np.argsort(weights)[((np.arange(n_chains) + 0.5) * len(weights) / n_chains).astype(int)]
            start = dense(self.preprocessor_.encoder_.transform(columns.take(rows)))
            return weights - likelihood.reverse_log_partition(backend, path, start, n_steps, self._states[0]["seed"])
        return weights - likelihood.forward_log_partition(backend, path, n_chains, n_steps, self._states[0]["seed"])

    def impute(self, X: Any, *, n_steps: int = 500) -> Any:
        """Return a copy of X with each missing value filled, given the rest of its row.

        A number gets its expected value, and a category the likeliest one. They come from every state of up to 10
        Bernoulli hidden units, and otherwise from `n_steps` Gibbs steps. Integers and booleans are rounded.
        A row's result depends on no other row. `AutoencoderImputer` is more accurate.
        """
        p.check_arguments(n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        columns, _ = self._columns(X)
        return self.preprocessor_.encoder_.impute(X, columns, partial(self._complete, int(n_steps)))

    def _complete(self, n_steps: int, given: Array) -> Array:
        rbm = (path := self._annealing_path()).rbm
        if rbm.hidden.count_states(rbm.shape[1]) <= 2**_MOST_HIDDEN_TO_ENUMERATE:
            means, variances = likelihood.exact_average(rbm, given)
        else:
            means, variances = chains.average(self._backend(), path, given, n_steps, self._states[0]["seed"])
        return self._marginals.match_means(self.preprocessor_.encoder_, means, variances + rbm.visible.std**2)

    def _draw_flags(self, states: Array, means: Array, seed: int) -> Array:
        return self._marginals.draw_flags(states, means, np.random.default_rng(seed))

    def _decode_states(self, states: Array, dtype: Any, named: bool = True) -> Any:
        return self._decode(self.preprocessor_.encoder_.clip(states), dtype, named)

    def _check_range(self, columns: Columns, first: bool) -> None:
        low, high = columns.bounds
        if self.visible == "bernoulli" and (low < 0 or high > 1):
            raise ValueError(
                f"visible='bernoulli' needs data in [0, 1], but X ranges from {low:g} to {high:g}. "
                "Scale X, or use visible='auto'."
            )
        if not first and self.settings_["visible"] == "bernoulli":
            self.preprocessor_.encoder_.check_near_unit_range(columns)

    def _layer_sizes(self) -> tuple[list[int], int]:
        return [self._n_inputs, n_hidden := self.settings_["n_components"]], self._n_inputs * n_hidden

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        return rbm_defaults(self._backend(), data, self._value)

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        self._groups, self._marginals = list(data.one_hot), Marginals()
        self._strata: Strata | None = None
        return [initial_state(self._backend(), data, *self._units(), self.settings_, self.sparsity, rng)]

    def _finish(self, data: TrainingData) -> None:
        """Note what sampling and imputation need to know of the rows."""
        if not hasattr(self, "preprocessor_"):  # a layer that pre-trains has no columns
            return
        if self.settings_["visible"] == "gaussian":
            self._marginals = self._marginals.updated(self.preprocessor_.encoder_, data)
        if data.incremental and self._strata:
            self._strata = update_strata(self._strata, *encoded_sample(data))
        else:
            self._strata = find_strata(*encoded_sample(data))

    def _make_trainer(self, data: TrainingData) -> RBMTrainer:
        if self.sparsity and self.hidden != "bernoulli":
            raise ValueError("sparsity needs hidden='bernoulli'.")
        settings = self.settings_
        optimiser = Optimiser(Solver.SGD, self.momentum, settings["alpha"])
        return RBMTrainer(*self._units(), optimiser, settings["algorithm"], self.k, settings["centered"], self.sparsity)

    def _for_layer(self, width: int, activation: str, depth: int, is_final: bool) -> Self:
        """A clone to pre-train one layer. Logistic units below give it probabilities.

        Bernoulli units lose the detail of those that vary little, and in a final layer nothing would restore it.
        """
        visible = self.visible if not depth else "bernoulli" if activation == "logistic" and not is_final else "auto"
        return clone(self).set_params(n_components=width, visible=visible)

    def _units(self) -> tuple[Units, Units]:
        visible, hidden = (Distribution[self.settings_[name].upper()] for name in ("visible", "hidden"))
        std = float(self.settings_["deviation"]) if visible == Distribution.GAUSSIAN else 1.0
        return Units(visible, self._groups, std), Units(hidden)

    def _annealing_path(self) -> AnnealingPath:
        return self._rbm().annealed_from(self._states[0]["fixed"]["visible_mean"])

    def _rbm(self) -> RBM:
        self._check_fitted()
        return build_rbm(Parameters(self._states[0]), *self._units())

    def _feature_layers(self) -> list[Layer]:
        rbm = self._rbm()
        return [Dense(rbm.weights, rbm.hidden_bias, rbm.hidden.activation)]
