"""The base class: the parameters that all the estimators have, and the one path from `fit` to training."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from skdeep._algorithms import Inputs, Layer, ServedModel, forget_recordings, serve
from skdeep._backends import Array, Backend, Table
from skdeep._backends.hardware import Hardware
from skdeep._base.callbacks import calling_back
from skdeep._base.progress import progress_callbacks
from skdeep._base.reading import FitArguments, read_in_memory
from skdeep._base.validation import check_output
from skdeep._training import (
    SCHEDULES,
    Callback,
    History,
    Job,
    Plan,
    State,
    Trainer,
    TrainingData,
    copy_state,
    train,
    without_optimiser,
)
from skdeep._utils import limits, parameters as p
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._description import columns_as_html
from skdeep.preprocessing._tables.columns import Columns, read_columns

type Settings = dict[str, Any]


@p.estimator
class BaseDeepEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC, CallbackSupportMixin):
    """A model that trains by minibatch. A subclass resolves the defaults, creates the states and makes the trainer."""

    max_iter: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "Epochs in each call of fit. 'auto' gives small data more of them, and large data fewer.",
    )
    max_time: float | None = p.parameter(
        None,
        p.POSITIVE | p.NONE,
        "The seconds that fit may take. If max_iter would take longer, the schedule follows the clock instead.",
    )
    batch_size: int | str = p.parameter("auto", p.COUNT | p.AUTO, "Rows in each update. 'auto' grows with the data.")
    learning_rate: float | str = p.parameter("auto", p.POSITIVE | p.AUTO, "The step size at the schedule's peak.")
    schedule: str = p.parameter(
        "cosine",
        p.one_of(*SCHEDULES),
        "How the rate changes over a fit. 'linear' and 'cosine' rise for a tenth of it, and then fall to zero. "
        "partial_fit always uses a constant rate.",
    )
    alpha: float | str = p.parameter(
        "auto",
        p.NON_NEGATIVE | p.AUTO,
        "Decoupled weight decay: each update shrinks the weights, but not the biases, by the share "
        "learning_rate * alpha. It is not the L2 penalty that MLPClassifier calls alpha.",
    )
    preprocessing: str | None = p.parameter(
        "auto",
        p.one_of("auto", None),
        "'auto' scales numbers unless they lie in [0, 1], fills missing values, and encodes categories, dates and "
        "text. None takes finite numbers as they are.",
        structural=True,
    )
    categorical_features: Any = p.parameter(
        "from_dtype",
        p.one_of("from_dtype", None) | p.Rule("array-like", lambda value: np.ndim(value) == 1),
        "Columns of a categorical dtype are categories, and so are strings that are not numbers, dates or text. "
        "Names, positions or a mask add others. None means that there are none.",
    )
    column_types: dict[Any, str] | None = p.parameter(
        None,
        p.instance("dict", dict) | p.NONE,
        "Overrides how columns are read, by name or position: as 'number', 'category', 'date' or 'text', or 'ignore'.",
    )
    precision: str = p.parameter(
        "auto",
        p.one_of("auto", "float32"),
        "'auto' lets large products in training use bfloat16 on AMD processors that have it, and TensorFloat-32 "
        "on a GPU. Weights, sums and predictions are always float32.",
    )
    warm_start: bool = p.parameter(False, p.BOOLEAN, "Whether fit runs a new schedule from the current weights.")
    random_state: int | np.random.RandomState | None = p.parameter(
        None,
        p.NATURAL | p.instance("RandomState", np.random.RandomState) | p.NONE,
        "On one machine, one seed gives one result, whatever n_threads is, unless max_time shortens the fit.",
    )
    verbose: bool | int = p.parameter(
        False, p.BOOLEAN | p.NATURAL, "True shows a progress bar for each stage, and 2 prints a line for each epoch."
    )
    n_threads: int | None = p.parameter(
        None,
        p.COUNT | p.NONE,
        "The most threads to use. None means every core, or a share of them in a parallel search.",
    )
    device: str = p.parameter(
        "cpu",
        p.one_of("cpu", "cuda"),
        "Where training runs. 'cuda' needs an NVIDIA GPU and the [cuda] extra, and has not yet run on real hardware. "
        "A fitted model always predicts on the CPU.",
    )

    _attributes: ClassVar = {
        "preprocessor_ : Preprocessor": "The encoding of X. The weights refer to its output.",
        "settings_ : dict": "The value in force of each parameter that shapes the model, or that the data settles.",
        "loss_curve_ : list of float": "The training loss of each epoch.",
        "n_iter_ : int": "Epochs run so far, over all calls.",
        "n_features_in_ : int": "The number of columns of X.",
        "feature_names_in_ : ndarray of str": "Their names, if X had any.",
    }
    #: The attribute that keeps the validation losses, what to call them, and the sign that they take there.
    _validation_curve: ClassVar[tuple[str, str, int]]

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. Only the first call pre-trains. y is ignored."""
        return self._fit(FitArguments(X, y, sample_weight, incremental=True))

    def transform(self, X: Any) -> Array:
        """Return the features that the model has learnt for each row of X."""
        inputs, dtype = self._inputs(X)
        return self._serve(inputs.table, self._feature_layers).astype(dtype, copy=False)

    def drop_optimizer_state(self) -> Self:
        """Forget the optimiser's running means, which are two thirds of a network, and return the model.

        Its outputs stay the same. It can still resume training, but not exactly where it stopped.
        """
        self._check_fitted()
        self._states: list[State] = list(map(without_optimiser, self._states))
        return self

    @abstractmethod
    def _resolve_defaults(self, data: TrainingData) -> Settings:
        """What "auto" stands for on this data, by parameter."""

    @abstractmethod
    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        """The initial weights: one state, or one for each member of an ensemble."""

    @abstractmethod
    def _make_trainer(self, data: TrainingData) -> Trainer: ...

    @abstractmethod
    def _layer_sizes(self) -> tuple[list[int], int]:
        """The width of the input and of each layer, and the number of weights."""

    @abstractmethod
    def _feature_layers(self) -> list[Layer]:
        """The fitted layers behind `transform`."""

    def _make_preprocessor(self, X: Any) -> Preprocessor:
        return Preprocessor(self.preprocessing is not None, self.categorical_features, False, self.column_types)

    def _make_y_encoder(self) -> Any:
        """An unfitted `ClassTargets` or `NumericTargets`, if the model has targets."""

    def _check_range(self, columns: Columns, first: bool) -> None:
        """Refuse training rows that this model cannot describe."""

    def _group_duplicates(self, data: TrainingData, always: bool = False) -> TrainingData:
        """Say which rows belong together, where the user has not: `always`, or if a validation split needs that."""
        return data

    def _train(self, data: TrainingData, plan: Plan, first: bool) -> History:
        return train(self._make_trainer(data), [Job(state, data) for state in self._states], plan)

    def _finish(self, data: TrainingData) -> None:
        """Make the trained states ready to use."""

    @with_callbacks
    def _fit(self, given: FitArguments, read: Callable[..., TrainingData] = read_in_memory) -> Self:
        """Fit a draft of the model, and adopt it on success, so that a failure changes nothing."""
        p.check_parameters(self)
        first = not (self.__sklearn_is_fitted__() and (given.incremental or self.warm_start))
        deadline = None if given.incremental or self.max_time is None else time.monotonic() + float(self.max_time)

        def snapshot(plan: Plan, history: History) -> dict[str, Any] | None:
            if plan.stage != type(self).__name__:  # it cannot predict during pre-training
                return None
            twin = copy.copy(draft)
            twin._states = list(map(copy_state, draft._states))
            twin._finish(data)
            return vars(twin) | draft._history_attributes(history)

        with calling_back(self, given, snapshot) as callbacks:
            draft = object.__new__(type(self))  # copy.copy would rebuild the records, as for storage
            draft.__dict__.update(vars(self))
            if not first:
                draft.settings_, draft._states = self._resumed_settings(), list(map(copy_state, self._states))
            data = read(draft, given, first)
            callbacks += progress_callbacks(self.verbose, *self._validation_curve[1:])
            if len(data.rows):  # a chunk's weights may all be zero
                draft._fit_encoded(data, first, type(self).__name__, deadline, callbacks)
            forget_recordings(draft.preprocessor_)  # they hold the weights that were replaced
            self.__dict__ = draft.__dict__
        return self

    def _fit_encoded(
        self, data: TrainingData, first: bool, stage: str, deadline: float | None, callbacks: Sequence[Callback]
    ) -> None:
        # While they train, parameters are Python's numbers. NumPy's would overflow, or round what they are added to.
        scalars = {name: value for name, value in vars(self).items() if isinstance(value, np.generic)}
        self.__dict__.update({name: value.item() for name, value in scalars.items()})
        if first:
            self._n_inputs = data.inputs.width
            self.settings_ = self._settings(self._resolve_defaults(data))
            self.loss_curve_: list[float] = []
            setattr(self, self._validation_curve[0], [])
        plan = Plan(
            stage,
            epochs=1 if data.incremental else self.settings_["max_iter"],
            batch_size=min(int(self.settings_["batch_size"]), data.n_rows),
            learning_rate=self.settings_["learning_rate"],
            schedule="constant" if data.incremental else self.schedule,
            hardware=Hardware(self.n_threads, self.device, self.precision),
            deadline=deadline,
            callbacks=callbacks,
        )
        if plan.learning_rate * (alpha := self.settings_["alpha"]) >= 1:
            raise ValueError(f"learning_rate * alpha must be below 1. Got {plan.learning_rate} and {alpha}.")
        n_members = int(self.settings_.get("n_members", 1))
        limits.check_training(*self._layer_sizes(), n_members, plan.batch_size, len(data.rows))
        if first:
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31, size=4))
            self._states = self._create_states(data, rng, plan)
        history = self._train(data, plan, first)
        self._finish(data)
        self.__dict__.update(self._history_attributes(history), **scalars)

    def _history_attributes(self, history: History) -> dict[str, Any]:
        """The attributes that a history adds to."""
        (name, _, sign), losses = self._validation_curve, self.loss_curve_ + history.losses
        validation = getattr(self, name) + [sign * loss for loss in history.validation_losses]
        return {"loss_curve_": losses, name: validation, "n_iter_": len(losses)}

    def _value(self, name: str, auto: Any = None) -> Any:
        """A parameter's value, or `auto` in place of "auto"."""
        value = getattr(self, name)
        value = value.item() if isinstance(value, np.generic) else value
        return auto if isinstance(value, str) and value == "auto" else value

    def _settings(self, defaults: Settings) -> Settings:
        """The value in force of each structural parameter, and of each that has one of the `defaults`."""
        settings = {}
        for name, declared in p.declarations(self.__class__).items():
            if declared.structural or name in defaults:
                value = self._value(name, defaults.get(name, "auto"))
                is_widths = p.WIDTHS.text in declared.rule.text and p.WIDTHS.accepts(value)
                settings[name] = p.widths(value) if is_widths or isinstance(value, list | np.ndarray) else value
        return settings

    def _resumed_settings(self) -> Settings:
        settings, declared = self._settings(self.settings_), p.declarations(self.__class__)
        for name, value in self.settings_.items():
            if declared[name].structural and settings[name] != value:
                raise ValueError(
                    f"{name} changed from {value!r} to {settings[name]!r}, so training cannot resume. "
                    "Call fit with warm_start=False to start again."
                )
        return settings

    def _backend(self) -> Backend:
        """The back end to predict on."""
        return Hardware(self.n_threads).for_inference()

    def _columns(self, X: Any) -> tuple[Columns, type]:
        """X checked, and the dtype to answer in."""
        self._check_fitted()
        columns = read_columns(self, self.preprocessor_._as_table(X), self.preprocessor_.encoder_.schema_for_new_rows)
        return columns, np.float32 if columns.numbers.dtype == np.float32 else np.float64

    def _inputs(self, X: Any) -> tuple[Inputs, type]:
        """X encoded, and the dtype to answer in."""
        (columns, dtype), encoder = self._columns(X), self.preprocessor_.encoder_
        encoder.check_brightness(columns)
        return Inputs(encoder.transform_lazily(columns)), dtype

    def _serve(self, table: Table, make_layers: Callable[[], list[Layer]], *further_arrays: Array) -> Array:
        """The outputs of the layers that one of this model's methods makes from the states."""
        arrays = [array for state in self._states for array in (*state["weights"].values(), *state["fixed"].values())]
        # The stages of a stack share their arrays, and differ only in their sizes.
        label = make_layers.__name__, self.n_threads, self.settings_.get("hidden_layer_sizes")
        model = ServedModel(make_layers, [*arrays, *further_arrays], label, owner=self.preprocessor_)
        return check_output(serve(self._backend(), table, model))

    def _decode(self, encoded: Array, dtype: Any, named: bool = True) -> Any:
        """Decode rows to the original columns and units. If `named`, even plain numbers get their names back."""
        rows = self.preprocessor_.inverse_transform(check_output(encoded))
        if not isinstance(rows, np.ndarray) or rows.dtype == object:
            return rows
        rows = rows.astype(dtype, copy=False)
        return self.preprocessor_._as_frame(rows) if named and hasattr(self, "feature_names_in_") else rows

    def _draw_seed(self, random_state: Any) -> int:
        return int(check_random_state(self.random_state if random_state is None else random_state).randint(2**31))

    def _replace_weights(self, arrays: dict[str, Array]) -> None:
        """Edit the first state. A shallow copy of the model keeps the old one."""
        first = self._states[0].copy()
        first["weights"] = first["weights"] | arrays
        self._states = [first, *self._states[1:]]

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    @property
    def _n_features_out(self) -> int:
        layers = self._feature_layers()
        return layers[-1].width if layers else self._n_inputs

    def _html_repr(self) -> str:
        """What a notebook shows."""
        return super()._html_repr() + (columns_as_html(self.preprocessor_) if self.__sklearn_is_fitted__() else "")

    def __sklearn_is_fitted__(self) -> bool:
        return "n_iter_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.preprocessing is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def weights_attribute(name: str) -> property:
    """A fitted attribute that shows one of the first state's arrays, transposed if it is a matrix."""

    def get(model: BaseDeepEstimator) -> Array:
        model._check_fitted()
        return model._states[0]["weights"][name].T

    return property(get, lambda model, array: model._replace_weights({name: np.asarray(array).T}))
