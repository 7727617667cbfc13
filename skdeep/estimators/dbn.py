"""The deep belief network."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skdeep.estimators import parameters as p
from skdeep.estimators.autoencoder import StackedAutoencoder
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.data import Data
from skdeep.estimators.pretraining import Pretrained
from skdeep.estimators.rbm import RBMTransformer
from skdeep.estimators.regressor import Regressor
from skdeep.estimators.storage import public
from skdeep.estimators.supervised import Supervised
from skdeep.training.loop import Plan


@p.estimator
class DBN(Pretrained, Supervised):
    activation: str = "logistic"
    _DECAY = 0.01
    _FEWEST_STEPS = 1500
    pretrainer: Any = p.parameter(
        "rbm",
        p.one_of("rbm", "autoencoder")
        | p.instance("RBMTransformer or StackedAutoencoder", RBMTransformer, StackedAutoencoder),
        "What each layer is first trained as. An instance is cloned for each layer, at that layer's width. "
        "The network's own learning_rate, alpha, dropout and other settings affect fine-tuning only.",
    )
    finetune: str = p.parameter(
        "backprop", p.one_of("backprop", "head"), "Whether the targets train every layer, or only the one on top."
    )

    def set_params(self, **params: Any) -> Self:
        """Set parameters, nested ones such as ``pretrainer__k`` included."""
        nested = any(name.startswith("pretrainer__") for name in params)
        if nested and isinstance(params.get("pretrainer", self.pretrainer), str):
            raise ValueError("Nested parameters need an instance, as in pretrainer=RBMTransformer().")
        return super().set_params(**params)

    def _choose(self, data: Data, partial: bool) -> dict[str, Any]:
        choices = super()._choose(data, partial)
        if self.activation == "logistic":  # its slope is at most a quarter, so narrow layers need larger steps
            choices["learning_rate"] *= min(1000 / max((1, *p.widths(self.hidden_layer_sizes))), 4)
        return choices

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, partial: bool) -> None:
        super()._start(data, rng, plan, partial)
        widths = self.settings_["hidden_layer_sizes"]
        self._pretrain([self._layer_model(width, depth) for depth, width in enumerate(widths)], data, rng, partial)

    def _layer_model(self, width: int, depth: int) -> MinibatchEstimator:
        usual = {
            "rbm": RBMTransformer(algorithm="cd"),
            "autoencoder": StackedAutoencoder(corruption=0.25, tied_weights=True),
        }
        model = clone(usual.get(self.pretrainer, self.pretrainer)).set_params(n_components=width)
        if isinstance(model, StackedAutoencoder):
            return model.set_params(hidden_layer_sizes=(), code_activation=self.activation)
        return model.set_params(visible="auto") if depth else model

    def _fixed_depth(self) -> int:
        return len(self.settings_["hidden_layer_sizes"]) if self.finetune == "head" else 0


@public
@p.estimator
class DBNClassifier(DBN, Classifier):
    """A deep belief network: a greedy stack of RBMs, then a softmax head and backpropagation through all of it.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import DBNClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> DBNClassifier((128, 64), random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    dropout: float = 0.2
    label_smoothing: float = 0.05


@public
@p.estimator
class DBNRegressor(DBN, Regressor):
    """A deep belief network: a greedy stack of RBMs, then a linear head and backpropagation through all of it.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skdeep import DBNRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> DBNRegressor(max_iter=400, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """
