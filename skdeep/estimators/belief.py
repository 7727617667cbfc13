"""What the deep belief networks share: layers that were first trained one at a time, under a supervised head."""

import copy
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skdeep._algorithms.backprop import Objective
from skdeep._algorithms.layers import Dense
from skdeep._training.plan import Plan
from skdeep.estimators import parameters as p
from skdeep.estimators.autoencoder import StackedAutoencoder
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.columns import Columns
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.pretraining import Pretrained, Stack
from skdeep.estimators.rbm import RBMTransformer
from skdeep.estimators.selection.folds import Folds
from skdeep.estimators.supervised import Supervised
from skdeep.estimators.unrestricted import BoltzmannMachine

_FROZEN = p.Rule(
    "a fitted skdeep model in a FrozenEstimator",
    lambda value: isinstance(value, FrozenEstimator) and isinstance(value.estimator, MinibatchEstimator),
)
_MEMORY = p.Rule("str or joblib.Memory", lambda value: isinstance(value, str) or hasattr(value, "cache"))


@p.estimator
class DBN(Pretrained, Supervised):
    activation: str = "logistic"
    _DECAY = 0.01
    _FEWEST_STEPS = 1500
    pretrainer: Any = p.parameter(
        "rbm",
        p.one_of("rbm", "autoencoder", "supervised")
        | p.instance("RBMTransformer, StackedAutoencoder", RBMTransformer, StackedAutoencoder)
        | _FROZEN,
        "What each layer is first trained as; 'supervised' trains it under a head of its own. An instance is cloned "
        "for each layer, at that layer's width. A frozen model is copied as it is, with its own widths, activations "
        "and preprocessing. The network's learning_rate, alpha, dropout and other settings affect fine-tuning only.",
    )
    finetune: str = p.parameter(
        "backprop", p.one_of("backprop", "head"), "Whether the targets train every layer, or only the one on top."
    )
    corruption: float | str = p.parameter(
        "auto",
        p.SHARE | p.AUTO,
        "The share of the lowest trained layer's inputs that backpropagation zeroes. "
        "'auto' is 0.15 if a classifier learns from X_unlabeled by consistency, and otherwise 0.",
    )
    memory: Any = p.parameter(
        None,
        _MEMORY | p.NONE,
        "A folder in which to keep the pre-trained layers, as in Pipeline. "
        "A search over fine-tuning parameters then pre-trains once for each fold.",
    )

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
        given = FitArguments(X, y, sample_weight, unlabeled=X_unlabeled)
        return self._fit(given, FitArguments(X_val, y_val, sample_weight_val), groups)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, nested ones such as ``pretrainer__k`` included."""
        nested = any(name.startswith("pretrainer__") for name in params)
        if nested and isinstance(params.get("pretrainer", self.pretrainer), str):
            raise ValueError("Nested parameters need an instance, as in pretrainer=RBMTransformer().")
        return super().set_params(**params)

    def _frozen_layers(self) -> list[Dense]:
        layers = self.pretrainer.estimator._encoder() if _FROZEN.accepts(self.pretrainer) else []
        if layers and isinstance(self.pretrainer.estimator, BoltzmannMachine):
            raise ValueError("A BoltzmannMachine cannot be a pretrainer: a DBN has no connections within a layer.")
        if not all(isinstance(layer, Dense) for layer in layers):
            raise ValueError("A frozen pretrainer must have only dense layers. An MLP needs numeric_embedding=None.")
        return cast(list[Dense], layers)

    def _new_preprocessor(self) -> Preprocessor:
        return copy.deepcopy(self.pretrainer.preprocessor_) if self._frozen_layers() else super()._new_preprocessor()

    def _check_range(self, columns: Columns, first: bool) -> None:
        if self._frozen_layers() and self.preprocessor_.unit_range_:
            self.preprocessor_._check_near_unit_range(columns)

    def _given(self, name: str, otherwise: Any) -> Any:
        """A frozen pretrainer decides the layers."""
        if name == "hidden_layer_sizes" and (layers := self._frozen_layers()):
            return [layer.width for layer in layers]
        if name == "activation" and (layers := self._frozen_layers()):
            return tuple(layer.activation.name.lower() for layer in layers)
        return super()._given(name, otherwise)

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        choices = super()._choose(data, incremental) | {"corruption": 0.0}
        # Its slope is at most 1/4, so narrow layers need larger steps.
        if "logistic" in self._given("activation", None):
            choices["learning_rate"] *= min(1000 / max((1, *self._hidden_widths())), 4)
        return choices

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> None:
        super()._start(data, rng, plan, incremental)
        self._start_layers(data, rng, plan, incremental)

    def _start_layers(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> Stack:
        """Returns the models that they come from."""
        if layers := self._frozen_layers():
            self._adopt(layers)
            self.pretraining_curves_ = []
            return [self.pretrainer.estimator]
        stack = [self._layer_model(width, depth) for depth, width in enumerate(self._hidden_widths())]
        if self.pretrainer != "supervised":
            data = data._replace(rows=np.r_[data.rows, data.unlabeled], targets=None)
        elif self._stops_early(data, incremental) and (folds := self._folds(data, plan, 0)):
            data = folds.splits[0]  # its targets must not leak into validation
        return self._pretrain(stack, data, rng, plan, incremental, self.memory)

    def _layer_model(self, width: int, depth: int) -> MinibatchEstimator:
        if self.pretrainer == "supervised":
            model = type(self)(width, activation=self.activation, pretrain_iter=0, early_stopping=False)
            model.__dict__.update({name: getattr(self, name) for name in self._about_targets})
            return model
        usual = {
            "rbm": RBMTransformer(algorithm="cd"),
            "autoencoder": StackedAutoencoder(corruption=0.25, tied_weights=True),
        }
        model = clone(usual.get(self.pretrainer, self.pretrainer)).set_params(n_components=width)
        if isinstance(model, StackedAutoencoder):
            return model.set_params(hidden_layer_sizes=(), code_activation=self.activation)
        return model.set_params(visible="bernoulli" if self.activation == "logistic" else "auto") if depth else model

    def _objective(self, data: Data) -> Objective:
        return super()._objective(data)._replace(corruption=self.settings_["corruption"])  # type: ignore[safe-super]

    def _folds(self, data: Data, plan: Plan, seed: int) -> Folds | None:
        """Supervised layers can leave out only one fold. It is the same in every fit, since `memory` may keep them."""
        if self.pretrainer != "supervised":
            return super()._folds(data, plan, seed)
        folds = super()._folds(data, plan, 0)
        return folds and folds._replace(splits=folds.splits[:1])

    def _screens(self, data: Data) -> bool:
        """The targets of a few rows must not undo what other rows have taught."""
        return not (self._frozen_layers() or len(data.unlabeled) or self._fixed_depth())

    def _fixed_depth(self) -> int:
        return len(self.settings_["hidden_layer_sizes"]) if self.finetune == "head" else 0

    def _upgrade(self, version: int) -> None:
        super()._upgrade(version)
        if version < 2 and self.__sklearn_is_fitted__():
            self.settings_["corruption"] = 0.0
