"""What all the estimators share: one path from `fit` and `partial_fit` to training, and one to the outputs."""

import copy
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, check_random_state

from skdeep._algorithms.inference import forget_recordings, served_outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Layer
from skdeep._backends.operations import Array
from skdeep._training.plan import Callback, History, Plan
from skdeep.estimators import limits
from skdeep.estimators import parameters as p
from skdeep.estimators.callbacks import CallbackSupportMixin, calling_back, with_callbacks
from skdeep.estimators.columns import Columns, read_columns
from skdeep.estimators.cupy_arrays import on_host
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.intake import Intake
from skdeep.estimators.progress import progress_callbacks
from skdeep.estimators.validation import check_output

#: About the bytes that it takes to record the training of a layer, however narrow.
_RECORDING = 50_000


@p.estimator
class MinibatchEstimator(CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, Intake, ABC):
    """A subclass says what "auto" means, how its weights start, and how they train."""

    _attributes: ClassVar = {
        "preprocessor_ : Preprocessor": "The encoding of X. The weights refer to its output.",
        "loss_curve_ : list of float": "The training loss of each epoch.",
        "n_iter_ : int": "Epochs run so far, over all calls.",
        "n_features_in_ : int": "The number of columns of X.",
        "feature_names_in_ : ndarray of str": "Their names, if X had any.",
    }

    #: The attribute that keeps the validation losses, what to call them, and the sign that they take there.
    _validation_curve: ClassVar[tuple[str, str, int]]

    def transform(self, X: Any) -> Array:
        """Return the features that the model has learnt for each row of X."""
        return self._through(X, self._encoder())[0]

    @abstractmethod
    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        """What "auto" stands for on this data, by parameter."""

    @abstractmethod
    def _widths(self, n_inputs: int) -> list[int]:
        """The width of the input, and then of each dense layer."""

    @abstractmethod
    def _may_diverge(self) -> bool:
        """Whether a step's size grows with the error."""

    @abstractmethod
    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> None:
        """Create the weights."""

    @abstractmethod
    def _train(self, data: Data, plan: Plan, incremental: bool) -> History:
        """Train the weights in place."""

    @abstractmethod
    def _encoder(self) -> list[Layer]:
        """The layers behind `transform`."""

    def _summarise(self, data: Data, incremental: bool) -> None:
        """Note what else the trained model must know about the rows, of which `data` may hold only a sample."""

    def _draft(self, incremental: bool) -> tuple[Self, bool]:
        """A model to fit in this one's stead, so that a failure changes nothing; and whether it starts afresh."""
        draft = copy.copy(self)
        if not (self.__sklearn_is_fitted__() and (incremental or self.warm_start)):
            return draft, True
        draft.settings_ = self._resettle()
        # Copying the weights would slow a stream of small chunks, so it waits for a risk of divergence.
        if (
            not incremental
            or draft._may_diverge()
            or draft.settings_["learning_rate"] > self.settings_["learning_rate"]
        ):
            draft.__dict__.update(self._copy_of_weights())
        return draft, False

    @with_callbacks
    def _fit(
        self, given: FitArguments, validation: FitArguments | None = None, groups: Any = None, incremental: bool = False
    ) -> Self:
        p.check_parameters(self)
        given, validation = FitArguments(*map(on_host, given)), validation and FitArguments(*map(on_host, validation))
        stage = type(self).__name__
        deadline = None if incremental or self.max_time is None else time.monotonic() + float(self.max_time)

        def snapshot(plan: Plan, history: History) -> dict[str, Any] | None:
            if plan.stage != stage:
                return None
            twin = copy.copy(draft)
            twin.__dict__.update(draft._copy_of_weights())
            twin._summarise(data, incremental)
            return vars(twin) | draft._curves(history)

        with calling_back(self, given, snapshot) as callbacks:
            draft, first = self._draft(incremental)
            callbacks += progress_callbacks(self.verbose, *self._validation_curve[1:])
            data = draft._read(given, validation, groups, first, incremental)
            draft._learn(data, first, incremental, stage, deadline, callbacks)
            forget_recordings(draft.preprocessor_)  # they may hold weights that were replaced
            self.__dict__ = draft.__dict__
        return self

    def _curves(self, history: History) -> dict[str, Any]:
        """The attributes that a history adds to."""
        (name, _, sign), losses = self._validation_curve, self.loss_curve_ + history.losses
        validation = getattr(self, name) + [sign * loss for loss in history.validation_losses]
        return {"loss_curve_": losses, name: validation, "n_iter_": len(losses)}

    def _learn(
        self,
        data: Data,
        first: bool,
        incremental: bool,
        stage: str,
        deadline: float | None,
        callbacks: Sequence[Callback],
    ) -> None:
        if not len(data.rows):  # a chunk whose weights are all zero
            return
        # While they train, parameters are Python's numbers. NumPy's would overflow, or round what they are added to.
        scalars = {name: value for name in self._declarations() if isinstance(value := getattr(self, name), np.generic)}
        self.__dict__.update({name: value.item() for name, value in scalars.items()})
        if first:
            self.settings_ = self._settle(self._choose(data, incremental))
            self.loss_curve_: list[float] = []
            setattr(self, self._validation_curve[0], [])
        plan = Plan(
            stage,
            epochs=1 if incremental else self.settings_["max_iter"],
            batch_size=min(int(self.settings_["batch_size"]), len(data.rows)),
            learning_rate=self.settings_["learning_rate"],
            schedule="constant" if incremental else self.schedule,
            deadline=deadline,
            callbacks=callbacks,
        )
        if plan.learning_rate * (alpha := self.settings_["alpha"]) >= 1:
            raise ValueError(f"learning_rate * alpha must be below 1. Got {plan.learning_rate} and {alpha}.")
        self._check_memory(data, plan)
        if first:
            entropy = check_random_state(self.random_state).randint(2**31, size=4)
            self._start(data, np.random.default_rng(entropy), plan, incremental)
        history = self._fit_weights(data, plan, first, incremental)
        self._summarise(data, incremental)
        self.__dict__.update(self._curves(history), **scalars)

    def _fit_weights(self, data: Data, plan: Plan, first: bool, incremental: bool) -> History:
        return data.remote.train(self, data, plan) if data.remote else self._train(data, plan, incremental)

    def _count_weights(self, n_inputs: int) -> int:
        return sum(int(a) * int(b) for a, b in itertools.pairwise(self._widths(n_inputs)))

    def _check_memory(self, data: Data, plan: Plan) -> None:
        widths, members = self._widths(data.inputs.width), int(self.settings_.get("n_members", 1))
        limits.check_count(len(widths) - 1, limits.MOST_LAYERS, "The network", "layers")
        floats = 6 * self._count_weights(widths[0]) + 3 * plan.batch_size * sum(map(int, widths))
        size = members * (4 * floats + _RECORDING * len(widths) + 24 * len(data.rows))
        models = f"{members:,} members" if members > 1 else "a model"
        limits.check_memory(size, f"Training {models} with layers of {widths}, in batches of {plan.batch_size:,},")
        limits.check_count(max(widths), limits.MOST_COLUMNS, "A layer", "units")

    def _columns(self, X: Any) -> tuple[Columns, type]:
        """X checked, and the dtype to answer in."""
        self._check_fitted()
        columns = read_columns(self, on_host(X), fitted=self.preprocessor_.is_categorical_)
        return columns, np.float32 if columns.numbers.dtype == np.float32 else np.float64

    def _inputs(self, X: Any) -> tuple[Inputs, type]:
        columns, dtype = self._columns(X)
        return Inputs(self.preprocessor_._table(columns)), dtype

    def _through(self, X: Any, *stacks: Sequence[Layer]) -> list[Array]:
        """The output of each stack of layers."""
        (inputs, dtype), backend = self._inputs(X), self._backend()
        results = (served_outputs(backend, inputs.through(*layers), self.preprocessor_) for layers in stacks)
        return [check_output(result).astype(dtype, copy=False) for result in results]

    def _decode(self, codes: Any, decode: Callable[[Array], Array]) -> Any:
        """Pass codes through a decoder, and back to the original units."""
        codes = check_array(codes, dtype=[np.float64, np.float32], input_name="X")
        if codes.shape[1] != self._n_features_out:
            raise ValueError(f"X has {codes.shape[1]} columns, but the model has {self._n_features_out} components.")
        if abs(codes).max() > np.finfo(np.float32).max:
            raise ValueError(f"X holds a code of {abs(codes).max():g}, which is too large for float32.")
        return self._restore(decode(np.array(codes, np.float32, order="C")), codes.dtype, named=False)

    def _restore(self, encoded: Array, dtype: Any, named: bool = True) -> Any:
        """Rows in the original columns and units. If `named`, even plain numbers get back their columns' names."""
        encoding = self.preprocessor_
        rows = encoding.inverse_transform(check_output(encoded))
        if encoding.categories_:
            return rows
        rows = rows.astype(dtype, copy=False)
        return encoding._framed(rows) if named and hasattr(encoding, "feature_names_in_") else rows

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    @property
    def _n_features_out(self) -> int:
        layers = self._encoder()
        return layers[-1].width if layers else len(self.preprocessor_.get_feature_names_out())

    def __sklearn_is_fitted__(self) -> bool:
        return "n_iter_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.preprocessing is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
