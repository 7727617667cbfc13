"""The base class of the estimators that train by backpropagation."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from skdeep._algorithms import BLOCK_CELLS, Dense, Ensemble, Inputs, Layer, Objective, in_blocks, outputs
from skdeep._algorithms.convolution import Convolution
from skdeep._backends import Activation, Array, Optimiser, Solver, Table
from skdeep._backends.hardware import Hardware
from skdeep._base import BaseDeepEstimator, FitArguments, Settings, check_output
from skdeep._base.target_means import encode_training_rows
from skdeep._training import History, Parameters, Plan, State, TrainingData, epochs
from skdeep._utils import parameters as p
from skdeep.neural_network._importances import importances
from skdeep.neural_network._network import Network
from skdeep.neural_network._selection.duplicates import group_duplicates
from skdeep.neural_network._selection.pilot import pilot_residuals
from skdeep.neural_network._selection.selector import Linear
from skdeep.neural_network._selection.validation import Validation, absorb_gates
from skdeep.neural_network._trainer import NetworkTrainer

ACTIVATIONS = p.one_of(*(activation.name.lower() for activation in Activation))
LINEAR_PATH = (
    "Whether a fit that stops early also fits a linear model, and weighs it against the network on held-out rows."
)
SUPERVISED_ATTRIBUTES = {
    "feature_importances_ : ndarray": "Each column's share in how the outputs differ between training rows.",
    "linear_coef_, linear_intercept_ : ndarray or None": "The linear path's weights, as encoded columns by "
    "outputs, and its biases. Its outputs are added to each network's. None if it has no part in the model.",
}


class _WeightList(list):
    """Some of a model's arrays. Assigning to an item, as in ``model.coefs_[0] = ...``, edits the model."""

    def __init__(self, model: BaseNetwork, suffix: str) -> None:
        names, weights = [f"{layer}.{suffix}" for layer in model._network.names], model._states[0]["weights"]
        self._model, self._names = model, [name for name in names if name in weights]  # a tied layer has no weights
        super().__init__(weights[name] for name in self._names)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        if len(self) != len(self._names):
            raise ValueError(f"The model has {len(self._names)} such arrays, and cannot take {len(self)}.")
        self._model._replace_weights({self._names[n]: self[n] for n in np.arange(len(self))[index].flat})

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _layer_arrays(suffix: str) -> property:
    get = partial(_WeightList, suffix=suffix)
    return property(get, lambda model, arrays: get(model).__setitem__(slice(None), arrays), doc="")


@p.estimator
class BaseNetwork(BaseDeepEstimator):
    """A subclass builds the network, and says what it is to learn."""

    hidden_layer_sizes: Any = p.parameter(
        (256, 256), p.WIDTHS, "The width of each hidden layer.", structural=True, kw_only=False
    )
    activation: str = p.parameter("relu", ACTIVATIONS, "The hidden layers' activation.", structural=True)
    solver: str = p.parameter(
        "adam", p.one_of("adam", "sgd"), "Adam, with betas 0.9 and 0.99, or SGD with momentum.", structural=True
    )
    momentum: float = p.parameter(0.9, p.SHARE, "For SGD, the share of each update that carries over into the next.")
    dropout: float = p.parameter(0.0, p.SHARE, "The share of hidden units that each training row drops.")
    early_stopping: bool | str = p.parameter(
        "auto",
        p.BOOLEAN | p.AUTO,
        "Whether fit watches the validation loss, stops when that no longer falls, and restores the best weights. "
        "False also turns off screening, weight averaging, the linear path and the intercept correction. "
        "'auto' is True for a classifier or regressor, and for an autoencoder only if X_val is given.",
    )
    validation_fraction: float | str = p.parameter(
        "auto",
        p.FRACTION | p.AUTO,
        "The share of rows, or of groups, that a network holds out when there is no X_val. "
        "'auto' falls from 0.2 to 0.02 as the rows grow in number, and is 0.1 in an autoencoder.",
    )
    n_iter_no_change: int = p.parameter(
        40, p.COUNT, "The epochs that early stopping waits for a better validation loss."
    )

    coefs_ = _layer_arrays("weights")
    intercepts_ = _layer_arrays("bias")
    members_ = property(lambda self: self._states, lambda self, states: setattr(self, "_states", states))

    __metadata_request__fit = {"groups": True, "X_val": True, "sample_weight_val": True}  # noqa: RUF012
    #: What alpha="auto" is under Adam. SGD's rates are larger, so it takes less.
    _DECAY: ClassVar = 0.0
    #: The updates that max_iter="auto" guarantees to small data.
    _FEWEST_STEPS: ClassVar = 400
    _validation_curve = "validation_scores_", "validation score", -1
    _attributes: ClassVar = {
        "coefs_, intercepts_ : list of ndarray": "Each layer's weights, as inputs by outputs, and its biases.",
        "members_ : list of dict": "Each network's arrays and optimiser. There is one unless the model is an ensemble, "
        "and coefs_ and intercepts_ are the first's.",
        "validation_scores_ : list of float": "The negated validation loss of each epoch that had one.",
    }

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
    ) -> Self:
        """Fit the network.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows to learn from.

        y : array of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        sample_weight : array of shape (n_samples,), default=None
            How much each row counts. Only the proportions matter.

        groups : array of shape (n_samples,), default=None
            Rows of one group stay on one side of any inner validation split.

        X_val, y_val, sample_weight_val : default=None
            A validation set, which replaces the inner split.

        Returns
        -------
        self
        """
        return self._fit(FitArguments(X, y, sample_weight, groups, X_val, y_val, sample_weight_val))

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> Array:
        """Fit the network, and return the features of X. No row's target means hold its own target here."""
        if not self.fit(X, y, **arguments).preprocessor_.encoder_.target_means:
            return self.transform(X)
        return self._training_features(X, y, arguments.get("sample_weight"), arguments.get("groups"))

    def layer_outputs(self, X: Any) -> list[Array]:
        """Return the output of each hidden layer for X, up to the one that `transform` returns."""
        inputs, dtype = self._inputs(X)
        results = []
        for layer in self._feature_layers():
            inputs = inputs.through(layer)
            if isinstance(layer, Dense | Convolution):
                inputs = Inputs(check_output(outputs(self._backend(), inputs)))
                results.append(inputs.table.astype(dtype, copy=False))
        return results

    @abstractmethod
    def _build_network(self, settings: Settings) -> Network:
        """While the defaults are being resolved, some of the `settings` are still "auto"."""

    @abstractmethod
    def _objective(self) -> Objective: ...

    @property
    def _network(self) -> Network:
        if "settings_" not in vars(self):
            self._check_fitted()
        return self._build_network(self.settings_)

    def _network_arguments(self, settings: Settings) -> tuple[int, Any, int, Any, float]:
        """The fields that every supervised `Network` starts with."""
        dropout = settings.get("dropout", self.dropout)
        return self._n_inputs, settings["hidden_layer_sizes"], self._targets.width, settings["activation"], dropout

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        defaults, n_weights = self._training_defaults(data), self._build_network(self._settings({})).n_weights
        return defaults | {"max_iter": self._default_epochs(data, defaults["batch_size"], n_weights)}

    def _training_defaults(self, data: TrainingData) -> Settings:
        """Those that do not depend on the network's size."""
        return {
            "batch_size": self._value("batch_size", int(np.clip(data.n_rows // 24, 32, 256))),
            "learning_rate": 0.006 if self.solver == "adam" else 0.2 * (1 - self.momentum),
            "alpha": self._DECAY if self.solver == "adam" else self._DECAY / 100,
        }

    def _default_epochs(self, data: TrainingData, batch_size: int, n_weights: int, usual: int = 80) -> int:
        return epochs(data.n_rows, batch_size, n_weights, usual, self._FEWEST_STEPS)

    def _layer_sizes(self) -> tuple[list[int], int]:
        return self._network.widths, self._network.n_weights

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        return [self._network.initialise(rng)]

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        optimiser = Optimiser(Solver[self.solver.upper()], self.momentum, self.settings_["alpha"])
        return NetworkTrainer(self._network, optimiser, self._objective())

    def _make_validation(self, data: TrainingData) -> Validation:
        options = map(self._value, ("early_stopping", "validation_fraction", "n_iter_no_change", "linear_path"))
        return Validation(self._targets, *options)

    def _group_duplicates(self, data: TrainingData, always: bool = False) -> TrainingData:
        if not self._targets or data.groups is not None:
            return data
        is_wanted = always or (not data.validation and self._make_validation(data).applies_to(data))
        return group_duplicates(self._backend(), data) if is_wanted else data

    def _pilot_residuals(self, table: Table, n_numbers: int, responses: Array) -> Array:
        return pilot_residuals(Hardware(self.n_threads, precision="float32"), table, n_numbers, responses)

    def _train(self, data: TrainingData, plan: Plan, first: bool) -> History:
        if first:
            self.linear_coef_: Any = None
            self.linear_intercept_: Any = None
        history, linear = self._make_validation(data).train(self._make_trainer(data), self._states, data, plan, first)
        if linear:
            self.linear_coef_, self.linear_intercept_ = linear
        return history

    def _finish(self, data: TrainingData) -> None:
        absorb_gates(self._network, self._states)  # a callback's copy of a model that is still training has them
        # Measuring takes about as long as learning from a chunk, so a stream does it ever more seldom.
        is_due = not data.incremental or len(self.loss_curve_).bit_count() <= 1
        if is_due and self._targets and hasattr(self, "preprocessor_"):  # a layer that pre-trains has no columns
            self._measure_importances(data)

    def _measure_importances(self, data: TrainingData) -> None:
        network = replace(self._network, dropout=0.0)
        members = [network.layers(Parameters(state)) for state in self._states]
        new = importances(self._backend(), members, self._linear_path(), data, self.preprocessor_.encoder_.sources)
        if data.incremental and self.loss_curve_:
            new = new + getattr(self, "feature_importances_", 0)
        self.feature_importances_: Array = new / (new.sum() or 1)

    def _training_features(self, X: Any, y: Any, weights: Any, groups: Any = None) -> Array:
        """Like `transform`, for rows whose targets the target means have learnt."""
        columns, dtype = self._columns(X)
        table = encode_training_rows(self, columns, y, weights, groups)
        return check_output(outputs(self._backend(), Inputs(table).through(*self._feature_layers()))).astype(dtype)

    def _feature_layers(self) -> list[Layer]:
        return self._network.feature_layers(Parameters(self._states[0]))

    def _member_layers(self) -> list[list[Layer]]:
        network = self._network
        return [network.layers(Parameters(state)) for state in self._states]

    def _linear_path(self) -> list[Layer]:
        """The linear path as a list of one layer, or an empty list."""
        return [] if self.linear_coef_ is None else [Linear(self.linear_coef_, self.linear_intercept_).layer]

    def _ensemble(self) -> list[Layer]:
        return [Ensemble(self._member_layers(), self._linear_path())]

    def _predict(self, X: Any, decode: Callable[[Array], Array]) -> Array:
        """`decode` the outputs, as members by rows by outputs, for a block of rows at a time."""
        (inputs, dtype), n_members, width = self._inputs(X), len(self._states), self._targets.width
        linear = () if self.linear_coef_ is None else (self.linear_coef_, self.linear_intercept_)

        def block(table: Table) -> Array:
            z = self._serve(table, self._ensemble, *linear)
            return decode(z.astype(dtype, copy=False).reshape(-1, n_members, width).swapaxes(0, 1))

        return in_blocks(block, inputs.table, BLOCK_CELLS // (n_members * width) + 1)
