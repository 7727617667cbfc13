"""The ranges worth searching for each estimator, for scikit-learn's searches and for Optuna."""

from dataclasses import dataclass
from typing import Any

from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from skdeep import neural_network as nn
from skdeep._base import BaseDeepEstimator
from skdeep.denoising import BaseDenoiser
from skdeep.energy import BoltzmannMachine, HopfieldNetwork, RBMTransformer

__all__ = ["search_space", "suggest"]


@dataclass(frozen=True)
class _Real:
    low: float
    high: float
    log: bool = False

    def rvs(self, random_state: Any = None) -> float:
        if self.log:
            return float(stats.loguniform.rvs(self.low, self.high, random_state=random_state))
        return float(stats.uniform.rvs(self.low, self.high - self.low, random_state=random_state))

    def suggest(self, trial: Any, name: str) -> float:
        return trial.suggest_float(name, self.low, self.high, log=self.log)


@dataclass(frozen=True)
class _Integer:
    low: int
    high: int
    log: bool = False

    def rvs(self, random_state: Any = None) -> int:
        return round(_Real(self.low - 0.5, self.high + 0.5, self.log).rvs(random_state))

    def suggest(self, trial: Any, name: str) -> int:
        return trial.suggest_int(name, self.low, self.high, log=self.log)


@dataclass(frozen=True)
class _Layers:
    """Layers of one width. Optuna can neither store a tuple nor tell which tuples are alike, so it gets two numbers."""

    depth: _Integer
    width: _Integer

    def rvs(self, random_state: Any = None) -> tuple[int, ...]:
        rng = check_random_state(random_state)
        return self.depth.rvs(rng) * (self.width.rvs(rng),)

    def suggest(self, trial: Any, name: str) -> tuple[int, ...]:
        return self.depth.suggest(trial, f"{name}.depth") * (self.width.suggest(trial, f"{name}.width"),)


@dataclass(frozen=True)
class _OftenAuto(_Real):
    """A number makes an ensemble's members alike in this parameter, so half of the random draws leave it to them."""

    def rvs(self, random_state: Any = None) -> Any:
        rng = check_random_state(random_state)
        return "auto" if rng.random() < 0.5 else super().rvs(rng)


_CLASSIFIER = {"dropout": _Real(0.0, 0.5), "label_smoothing": _Real(0.0, 0.1)}
_REGRESSOR = {"dropout": _Real(0.0, 0.15)}
#: The parameters that have no effect under each kind of fine-tuning.
_UNUSED = {"head": ["dropout"], "up_down": ["dropout", "label_smoothing"]}
#: The most layers, the highest rate and decay under Adam, and the model's own parameters.
_NETWORKS: dict[type, tuple[int, float, float, dict[str, Any]]] = {
    nn.DeepMLPClassifier: (4, 0.02, 1.0, _CLASSIFIER),
    nn.DeepMLPRegressor: (3, 0.01, 1.0, _REGRESSOR),  # past these, wide layers diverge under squared error
    nn.ConvNetClassifier: (2, 0.02, 1.0, _CLASSIFIER),
    nn.DBNClassifier: (3, 0.02, 0.1, _CLASSIFIER),
    nn.DBNRegressor: (3, 0.02, 0.1, _REGRESSOR),
    nn.DeepStackingClassifier: (4, 0.01, 1.0, {"dropout": _Real(0.0, 0.3), "corruption": _Real(0.0, 0.3)}),
    nn.StackedAutoencoder: (2, 0.02, 0.1, {"n_components": _Integer(2, 128, log=True), "corruption": _Real(0.0, 0.4)}),
}


def search_space(model: Any) -> dict[str, Any]:
    """Return the distributions to search for a model. They leave out ``max_iter``, so that it can be a resource.

    Parameters
    ----------
    model : estimator
        One of skdeep's, or a Pipeline or another meta-estimator that holds some.

    Returns
    -------
    dict
        The ``param_distributions`` of a ``RandomizedSearchCV`` or ``HalvingRandomSearchCV`` over `model`,
        or the `space` of `suggest`. Remove, replace or add entries as you like.

    Examples
    --------
    >>> from sklearn.pipeline import Pipeline
    >>> from skdeep import DeepMLPRegressor
    >>> sorted(search_space(Pipeline([("net", DeepMLPRegressor())])))
    ['net__alpha', 'net__dropout', 'net__hidden_layer_sizes', 'net__learning_rate']
    """
    if isinstance(model, type):
        raise TypeError(f"search_space needs an instance, as in {model.__name__}().")
    if isinstance(model, BoltzmannMachine | HopfieldNetwork | BaseDenoiser):
        raise ValueError(f"{type(model).__name__} has no search space. Give the search its parameters by name.")
    if isinstance(model, BaseDeepEstimator):
        return _rbm_space(model) if isinstance(model, RBMTransformer) else _network_space(model)
    parameters = model.get_params()
    ours = {f"{path}__": part for path, part in parameters.items() if isinstance(part, BaseDeepEstimator)}
    space = {
        prefix + name: values
        for prefix, part in ours.items()
        if prefix.removesuffix("pretrainer__") not in ours.keys() - {prefix}  # a DBN sizes its own pretrainer
        and not isinstance(part, BoltzmannMachine | BaseDenoiser)
        for name, values in search_space(part).items()
        if prefix + name in parameters  # a frozen model shows none
    }
    if not space:
        raise ValueError(f"{type(model).__name__} is not one of skdeep's models, and holds none that can be searched.")
    return space


def suggest(trial: Any, space: dict[str, Any]) -> dict[str, Any]:
    """Draw parameters from a space with Optuna.

    Parameters
    ----------
    trial : optuna.trial.BaseTrial
        A running trial, to draw new values. ``study.best_trial``, or ``FixedTrial(study.best_params)``,
        gives back the values that were drawn then.

    space : dict
        From `search_space`. An entry of your own must be a list of choices.

    Returns
    -------
    dict
        Arguments for the model's ``set_params``.

    Examples
    --------
    >>> from optuna.trial import FixedTrial
    >>> from skdeep import DeepMLPRegressor
    >>> best = {"hidden_layer_sizes.depth": 2, "hidden_layer_sizes.width": 90, "dropout": 0.1}
    >>> best |= {"learning_rate": 0.01, "alpha": 0.1}
    >>> suggest(FixedTrial(best), search_space(DeepMLPRegressor()))
    {'hidden_layer_sizes': (90, 90), 'learning_rate': 0.01, 'alpha': 0.1, 'dropout': 0.1}
    """
    return {name: _suggest(trial, name, values) for name, values in space.items()}


def _suggest(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, _Real | _Integer | _Layers):
        return values.suggest(trial, name)
    if not isinstance(values, list | tuple):
        raise TypeError(f"Optuna cannot draw {name!r} from {values!r}. Give a list, or call trial.suggest_float.")
    labels = [value if isinstance(value, str | int | float | None) else repr(value) for value in values]
    return values[labels.index(trial.suggest_categorical(name, labels))]


def _rbm_space(model: RBMTransformer) -> dict[str, Any]:
    space = {
        "n_components": _Integer(32, 512, log=True),
        "batch_size": _Integer(8, 64, log=True),
        "alpha": _Real(1e-5, 1e-2, log=True),
        "algorithm": ["pcd", "cd"],
    }
    # Gaussian units diverge at rates that suit Bernoulli ones. Under "auto", only the data says which there will be.
    if model.visible == "bernoulli":
        space["learning_rate"] = _Real(0.02 * (1 - model.momentum), 0.5 * (1 - model.momentum), log=True)
    return space


def _network_space(model: Any) -> dict[str, Any]:
    depth, rate, decay, own = next(row for kind, row in _NETWORKS.items() if isinstance(model, kind))
    if model.solver == "sgd":  # it diverges soon above its default rate
        rate = 0.2 * (1 - model.momentum) / (3 if isinstance(model, nn.DeepStackingClassifier) else 1)
        decay /= 100
    # A logistic unit's slope is at most a quarter.
    if model.activation == "logistic" or (model.activation == "auto" and model.pretrainer == "rbm"):
        rate *= 4
    space = {
        "hidden_layer_sizes": _Layers(_Integer(1, depth), _Integer(64, 512, log=True)),
        "learning_rate": _Real(rate / 20, rate, log=True),
        "alpha": _Real(decay / 1000, decay, log=True),
        **own,
    }
    if getattr(model, "n_members", 1) != 1:
        space["hidden_layer_sizes"] = _Layers(_Integer(2, 4), _Integer(64, 256, log=True))
        space |= {name: _OftenAuto(**vars(space[name])) for name in ("learning_rate", "alpha", "dropout")}
    if isinstance(getattr(model, "pretrainer", None), FrozenEstimator):
        del space["hidden_layer_sizes"]
    unused = _UNUSED.get(getattr(model, "finetune", ""), [])
    return {name: values for name, values in space.items() if name not in unused}
