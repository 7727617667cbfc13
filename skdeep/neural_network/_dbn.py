"""The deep belief network: layers that were first trained one at a time, under a supervised head."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if

from skdeep._algorithms import Dense
from skdeep._algorithms.consistency import Consistency
from skdeep._base import BaseDeepEstimator, FitArguments, Settings
from skdeep._training import Plan, State, TrainingData
from skdeep._utils import limits, parameters as p, versioned
from skdeep.energy import BoltzmannMachine, RBMTransformer
from skdeep.neural_network._autoencoder import StackedAutoencoder
from skdeep.neural_network._base import BaseNetwork
from skdeep.neural_network._classifier import NetworkClassifier
from skdeep.neural_network._fine_tuning import BeliefNetwork, FineTuner, HeadOnly, UpDown
from skdeep.neural_network._network import Network
from skdeep.neural_network._pretraining import PRETRAINING_CURVES, Pretrainer, copy_layers, pretrain
from skdeep.neural_network._regressor import NetworkRegressor
from skdeep.neural_network._selection.validation import Validation
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._tables.columns import Columns

_FINE_TUNERS = {"backprop": FineTuner(), "head": HeadOnly(), "up_down": UpDown()}
_PRETRAINERS = {
    "rbm": RBMTransformer(algorithm="cd"),
    "autoencoder": StackedAutoencoder(corruption=0.25, tied_weights=True),
}
_FROZEN = p.Rule(
    "a fitted skdeep model in a FrozenEstimator",
    lambda value: isinstance(value, FrozenEstimator) and isinstance(value.estimator, BaseDeepEstimator),
)
_MEMORY = p.Rule("str or joblib.Memory", lambda value: isinstance(value, str) or hasattr(value, "cache"))
#: Data in [0, 1] with this many numeric columns is taken for images.
_FEWEST_PIXELS = 100


@p.estimator
class BaseDBN(BaseNetwork):
    activation: str = "logistic"
    pretrainer: Any = p.parameter(
        "rbm",
        p.one_of(*_PRETRAINERS, "supervised") | p.instance("RBMTransformer, StackedAutoencoder", Pretrainer) | _FROZEN,
        "What each layer is first trained as; 'supervised' trains it under a head of its own. An instance is cloned "
        "for each layer, at that layer's width. A frozen model is copied as it is, with its own widths, activations "
        "and preprocessing. The network's learning_rate, alpha, dropout and other settings affect fine-tuning only.",
    )
    pretrain_iter: int | str = p.parameter(
        "auto",
        p.NATURAL | p.AUTO,
        "Epochs of pre-training for each layer. 0 skips it. 'auto' is the pretrainer's own max_iter.",
    )
    finetune: str = p.parameter(
        "backprop", p.one_of("backprop", "head"), "Whether the targets train every layer, or only the one on top."
    )
    corruption: float | str = p.parameter(
        "auto",
        p.SHARE | p.AUTO,
        "The share of the lowest trained layer's inputs that backpropagation zeroes. "
        "'auto' is 0.3 if a classifier learns by consistency from images, and otherwise 0.",
    )
    memory: Any = p.parameter(
        None,
        _MEMORY | p.NONE,
        "A folder in which to keep the pre-trained layers, as in Pipeline. "
        "A search over fine-tuning parameters then pre-trains once for each fold.",
    )

    _DECAY = 0.01
    _FEWEST_STEPS = 1500
    _attributes: ClassVar = PRETRAINING_CURVES
    #: The visible units of a model that was fine-tuned by up-down, and otherwise None.
    _input_units = None
    __metadata_request__fit = {"X_unlabeled": True}  # noqa: RUF012

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        X_unlabeled: Any = None,
    ) -> Self:
        """Pre-train the layers, and then fine-tune the network.

        Parameters
        ----------
        X, y, sample_weight, groups, X_val, y_val, sample_weight_val
            As in `DeepMLPClassifier.fit`.

        X_unlabeled : array, DataFrame or sparse matrix, default=None
            More rows, with the columns and units of X. The preprocessing and the pre-training learn from them too,
            as does a classifier's backpropagation. Each counts as much as an average row of X.

        Returns
        -------
        self
        """
        return self._fit(FitArguments(X, y, sample_weight, groups, X_val, y_val, sample_weight_val, X_unlabeled))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, nested ones such as ``pretrainer__k`` included."""
        nested = any(name.startswith("pretrainer__") for name in params)
        if nested and isinstance(params.get("pretrainer", self.pretrainer), str):
            raise ValueError("Nested parameters need an instance, as in pretrainer=RBMTransformer().")
        return super().set_params(**params)

    def _frozen_layers(self) -> list[Dense]:
        layers = self.pretrainer.estimator._feature_layers() if _FROZEN.accepts(self.pretrainer) else []
        if layers and isinstance(self.pretrainer.estimator, BoltzmannMachine):
            raise ValueError("A BoltzmannMachine cannot be a pretrainer: a DBN has no connections within a layer.")
        if not all(isinstance(layer, Dense) for layer in layers):
            raise ValueError("A frozen pretrainer must have only dense layers. An MLP needs numeric_embedding=None.")
        return cast(list[Dense], layers)

    def _make_preprocessor(self, X: Any) -> Preprocessor:
        return copy.deepcopy(self.pretrainer.preprocessor_) if self._frozen_layers() else super()._make_preprocessor(X)

    def _check_range(self, columns: Columns, first: bool) -> None:
        if self._frozen_layers() and self.preprocessor_.unit_range_:
            self.preprocessor_.encoder_.check_near_unit_range(columns)

    def _settings(self, defaults: Settings) -> Settings:
        """A frozen pretrainer decides the layers."""
        settings = super()._settings(defaults)
        if layers := self._frozen_layers():
            settings["hidden_layer_sizes"] = tuple(layer.width for layer in layers)
            settings["activation"] = tuple(layer.activation.name.lower() for layer in layers)
        return settings

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        defaults, layers = super()._resolve_defaults(data), self._settings({})
        if "logistic" in layers["activation"]:  # its derivative is at most 1/4, so narrow layers need larger steps
            defaults["learning_rate"] *= min(1000 / max((1, *layers["hidden_layer_sizes"])), 4)
        return defaults | {"corruption": 0.0}

    def _build_network(self, settings: Settings) -> Network:
        sizes = self._network_arguments(settings)
        return BeliefNetwork(*sizes, self._input_units) if self._input_units else Network(*sizes)

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        states = super()._create_states(data, rng, plan)
        network, fine_tuner = self._network, _FINE_TUNERS[self.finetune]
        if layers := self._frozen_layers():
            stack, self.pretraining_curves_ = [self.pretrainer.estimator], []
            fine_tuner.check(network, stack, self._targets)
        else:
            stack = [self._layer_model(width, depth) for depth, width in enumerate(network.hidden_sizes)]
            fine_tuner.check(network, stack if self.pretrain_iter else [], self._targets)
            rows = data._replace(rows=np.r_[data.rows, data.unlabeled], targets=None)
            if self.pretrainer == "supervised":  # its targets must not leak into validation
                folds = self._make_validation(data).folds(network, states, data, plan)
                rows = folds.splits[0] if folds else data
            key = self.random_state, self.max_time, self.pretrainer == "supervised" and self._targets
            stack, layers = pretrain(stack, network, self.pretrain_iter, rows, rng, plan, self.memory, key)
            self.pretraining_curves_ = [model.loss_curve_ for model in stack]
        copy_layers(network, states[0], layers)
        self._input_units = fine_tuner.start(network, states[0], stack, data)
        return states

    def _layer_model(self, width: int, depth: int) -> BaseDeepEstimator:
        if self.pretrainer != "supervised":
            pretrainer = _PRETRAINERS.get(self.pretrainer, self.pretrainer)
            return pretrainer._for_layer(width, self.activation, depth, self.finetune == "head")
        model = type(self)(width, activation=self.activation, pretrain_iter=0, early_stopping=False)
        model._targets = self._targets
        return model

    def _make_validation(self, data: TrainingData) -> Validation:
        validation = _FINE_TUNERS[self.finetune].adapt_validation(super()._make_validation(data))
        # The targets of a few rows must not undo what other rows have taught.
        screens = validation.screens and not (self._frozen_layers() or len(data.unlabeled))
        # Supervised layers can leave out only one fold, and `memory` may keep them for another fit.
        return replace(validation, screens=screens, has_fixed_fold=self.pretrainer == "supervised")

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        self._check_fine_tuner()
        return _FINE_TUNERS[self.finetune].adapt_trainer(super()._make_trainer(data))

    def _check_fine_tuner(self) -> None:
        if bool(self._input_units) != (self.finetune == "up_down"):
            raise ValueError("finetune changed to or from 'up_down' after the fit. Call fit with warm_start=False.")


@versioned
@p.estimator
class DBNClassifier(BaseDBN, NetworkClassifier):
    """A deep belief network: a greedy stack of RBMs, then a softmax head and backpropagation through all of it.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import DBNClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> DBNClassifier((128, 64), random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    dropout: float | str = p.parameter(  # type: ignore[assignment]
        "auto",
        p.SHARE | p.AUTO,
        "The share of hidden units that each training row drops. "
        "'auto' is 0.2, or 0.05 under consistency on images: 100 or more pixels or columns in [0, 1].",
    )
    finetune: str = p.parameter(
        "backprop",
        p.one_of(*_FINE_TUNERS),
        "Whether backpropagation trains every layer, or only the one on top. 'up_down' instead trains a "
        "generative model of the rows and their labels, by wake-sleep, which can then sample.",
    )
    consistency: float = p.parameter(
        1.0,
        p.NON_NEGATIVE,
        "How much X_unlabeled counts in backpropagation, which teaches the network to keep its prediction for those "
        "rows under the small move that changes it most. At 0 they serve pre-training alone.",
    )

    _SMOOTHING = 0.05

    @available_if(lambda model: model.finetune == "up_down")
    def sample(
        self, n_samples: int = 1, y: Any = None, *, n_steps: int = 1000, smooth: bool = True, random_state: Any = None
    ) -> Any:
        """Draw new rows, in the original columns and units. It needs ``finetune='up_down'``.

        `y` is one label for all the rows, or one for each; without it the model chooses. The top RBM takes `n_steps`
        Gibbs steps. With `smooth`, the last step down gives expected values, such as grey pixels, instead of a draw.
        `random_state` defaults to the model's.
        """
        p.check_arguments(n_samples=(n_samples, p.COUNT), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        self._check_fitted()
        self._check_fine_tuner()
        network, seed = cast(BeliefNetwork, self._network), self._draw_seed(random_state)
        limits.check_room_for_rows(n_samples, sum(network.widths), "n_samples")
        codes = np.full((n_samples, 1), np.nan)
        if y is not None:
            if np.size(y) not in (1, n_samples):
                raise ValueError(f"y must be one label, or one for each of the {n_samples} rows. It has {np.size(y)}.")
            codes[:] = self._targets.transform([column_or_1d(np.atleast_1d(y))])
        rows = network.sample(self._backend(), self._states[0], codes, int(n_steps), seed, smooth)
        return self._decode(rows, np.float64)

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        return super()._resolve_defaults(data) | {"corruption": 0.3 * self._has_unlabelled_images(data)}

    def _training_defaults(self, data: TrainingData) -> Settings:
        return super()._training_defaults(data) | {"dropout": 0.05 if self._has_unlabelled_images(data) else 0.2}

    def _make_validation(self, data: TrainingData) -> Validation:
        """Consistency keeps images from being overfitted, and would be slow to train in validation copies."""
        validation = super()._make_validation(data)
        is_needless = self._has_unlabelled_images(data) and validation.early_stopping is None and not data.validation
        return replace(validation, early_stopping=False) if is_needless else validation

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        trainer = super()._make_trainer(data)
        # Images fall into clusters, so it pays to make their predictions surer. On tables, that confirms mistakes.
        sharpening = 2.0 if self._has_unlabelled_images(data) else 1.0
        rule = partial(Consistency, unlabeled=data.unlabeled, cost=self.consistency, sharpening=sharpening)
        return replace(trainer, rule=rule) if self._uses_consistency(data) else trainer

    def _has_unlabelled_images(self, data: TrainingData) -> bool:
        n_numbers = data.inputs.width - sum(data.one_hot)
        return self._uses_consistency(data) and data.unit_range and n_numbers >= _FEWEST_PIXELS

    def _uses_consistency(self, data: TrainingData) -> bool:
        return bool(len(data.unlabeled) and self.consistency and self.finetune != "up_down")


@versioned
@p.estimator
class DBNRegressor(BaseDBN, NetworkRegressor):
    """A deep belief network: a greedy stack of RBMs, then a linear head and backpropagation through all of it.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skdeep import DBNRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> DBNRegressor(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """
