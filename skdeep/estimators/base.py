"""What all the estimators share: one path from `fit` and `partial_fit` to training, and one to the outputs."""

import copy
import itertools
from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d

from skdeep.algorithms.inference import outputs, served_outputs
from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import Layer
from skdeep.backends.cpu import CPU
from skdeep.backends.cpu.host import default_threads
from skdeep.backends.operations import Array, Backend
from skdeep.estimators import parameters as p
from skdeep.estimators.columns import Columns, read_columns
from skdeep.estimators.data import Data, Given
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.storage import Stored
from skdeep.estimators.validation import check_same_scale, pipeline_remedy, read_weights
from skdeep.training.loop import Plan
from skdeep.training.schedules import SCHEDULES

_COLUMN_ATTRIBUTES = "n_features_in_", "feature_names_in_"


@p.estimator
class MinibatchEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Stored, metaclass=ABCMeta):
    """A subclass says what "auto" means, how its weights start, and how they train."""

    max_iter: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "Epochs in each call of fit. 'auto' gives small data more of them, and large data fewer.",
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
        "'auto' scales numbers unless they lie in [0, 1], fills missing cells, and encodes categories. "
        "None takes finite numbers as they are.",
        structural=True,
    )
    categorical_features: Any = p.parameter(
        "from_dtype",
        p.one_of("from_dtype", None) | p.Rule("array-like", lambda value: np.ndim(value) == 1),
        "Columns of strings, or of a categorical dtype, are categories. Names, positions or a mask add others. "
        "None means that there are none.",
    )
    precision: str = p.parameter(
        "auto",
        p.one_of("auto", "float32"),
        "'auto' lets large products in training use bfloat16, on processors that have it. "
        "Weights, sums and predictions are always float32.",
    )
    warm_start: bool = p.parameter(False, p.BOOLEAN, "Whether fit runs a new schedule from the current weights.")
    random_state: int | np.random.RandomState | None = p.parameter(
        None,
        p.NATURAL | p.instance("RandomState", np.random.RandomState) | p.NONE,
        "On one machine, one seed gives one result, whatever n_threads is.",
    )
    verbose: bool | int = p.parameter(False, p.BOOLEAN | p.NATURAL, "Whether to print each epoch's loss.")
    n_threads: int | None = p.parameter(
        None,
        p.COUNT | p.NONE,
        "The most threads to use. None means every core, or a share of them in a parallel search.",
    )

    _attributes: ClassVar = {
        "settings_ : dict": "The value in force of each parameter that can be 'auto' or that shapes the model.",
        "preprocessor_ : Preprocessor": "The encoding of X. The weights refer to its output.",
        "loss_curve_ : list of float": "The training loss of each epoch.",
        "n_iter_ : int": "Epochs run so far, over all calls.",
        "n_features_in_ : int": "The number of columns of X.",
        "feature_names_in_ : ndarray of str": "Their names, if X had any.",
    }

    #: The attributes that training changes in place.
    _trained: ClassVar[tuple[str, ...]]

    def transform(self, X: Any) -> Array:
        """Return the features that the model has learnt for each row of X."""
        return self._through(X, self._encoder())[0]

    @abstractmethod
    def _choose(self, data: Data, partial: bool) -> dict[str, Any]:
        """What "auto" stands for on this data, by parameter."""

    @abstractmethod
    def _widths(self, n_inputs: int) -> list[int]:
        """The width of the input, and then of each dense layer."""

    @abstractmethod
    def _may_diverge(self) -> bool:
        """Whether a step's size grows with the error."""

    @abstractmethod
    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, partial: bool) -> None:
        """Create the weights."""

    @abstractmethod
    def _train(self, data: Data, plan: Plan, partial: bool) -> list[float]:
        """Train the weights in place, and return the losses."""

    @abstractmethod
    def _encoder(self) -> list[Layer]:
        """The layers behind `transform`."""

    def _read_targets(
        self, given: Given, n: int, weights: Array | None, first: bool
    ) -> tuple[Array | None, Array | None]:
        """Encode y, and adjust the rows' weights to it."""
        return None, weights

    def _check_range(self, columns: Columns, first: bool) -> None:
        """Refuse training data that this model cannot describe."""

    def _draft(self, partial: bool) -> tuple[Self, bool]:
        """A model to fit in this one's stead, so that a failure changes nothing; and whether it starts afresh."""
        p.check_parameters(self)
        draft, declared = copy.copy(self), p.declarations(type(self))
        if not (self.__sklearn_is_fitted__() and (partial or self.warm_start)):
            return draft, True
        draft.settings_ = self._settle(self.settings_)
        for name, value in self.settings_.items():
            if declared[name].structural and draft.settings_[name] != value:
                raise ValueError(
                    f"{name} changed from {value!r} to {draft.settings_[name]!r}, so training cannot resume. "
                    "Call fit with warm_start=False to start again."
                )
        # Copying the weights would slow a stream of small chunks, so it waits for a risk of divergence.
        if not partial or draft._may_diverge() or draft.settings_["learning_rate"] > self.settings_["learning_rate"]:
            draft.__dict__.update({name: copy.deepcopy(getattr(self, name)) for name in self._trained})
        return draft, False

    def _settle(self, choices: dict[str, Any]) -> dict[str, Any]:
        settings = {}
        for name, declared in p.declarations(type(self)).items():
            if declared.structural or name in choices:
                value = self._given(name, choices.get(name, "auto"))
                settings[name] = p.widths(value) if declared.rule is p.WIDTHS else value
        return settings

    def _fit(self, given: Given, validation: Given | None = None, groups: Any = None, partial: bool = False) -> Self:
        draft, first = self._draft(partial)
        draft._learn(draft._read(given, validation, groups, first, partial), first, partial, type(self).__name__)
        self.__dict__ = draft.__dict__
        return self

    def _read(self, given: Given, validation: Given | None, groups: Any, first: bool, partial: bool) -> Data:
        columns = read_columns(
            self, given.X, self.categorical_features, None if first else self.preprocessor_.is_categorical_
        )
        self._check_range(columns, first)
        data = self._encode(columns, given, first, "sample_weight", running=partial and not first)
        if groups is not None:
            check_consistent_length(columns.numbers, groups)
            data = data._replace(groups=column_or_1d(groups))
        if validation is None or all(part is None for part in validation):
            return data
        if validation.X is None:
            raise ValueError("y_val and sample_weight_val need X_val.")
        try:
            held_out = read_columns(self, validation.X, fitted=columns.is_categorical)
        except ValueError as error:
            raise ValueError(f"X_val does not match X: {error} {pipeline_remedy('X_val')}") from error
        check_same_scale(columns.numbers, held_out.numbers, "X_val")
        return data._replace(validation=copy.copy(self)._encode(held_out, validation, False, "sample_weight_val"))

    def _encode(self, columns: Columns, given: Given, first: bool, weights_name: str, running: bool = False) -> Data:
        n = columns.numbers.shape[0]
        targets, weights = self._read_targets(given, n, read_weights(given.weights, n, weights_name), first)
        rows = np.arange(n) if weights is None else np.flatnonzero(weights)
        if first:
            self.preprocessor_ = Preprocessor(self.preprocessing is not None, self.categorical_features)
            self.preprocessor_.__dict__.update(
                {name: value for name, value in vars(self).items() if name in _COLUMN_ATTRIBUTES}
            )
            self.preprocessor_._fit(columns if len(rows) == n else columns.take(rows), given.X)
        # Weights are relative to their mean, which runs over all calls of partial_fit: a chunk may outweigh another.
        total, count = self._weight_totals if running else (0.0, 0)
        total, count = total + float(n if weights is None else weights.sum()), count + len(rows)
        self._weight_totals: tuple[float, int] = total, count
        if weights is not None:
            weights = (weights * (count / total)).astype(np.float32)[:, None]
        return Data(Inputs(self.preprocessor_._encode(columns), weights), rows, self.preprocessor_.unit_range_, targets)

    def _learn(self, data: Data, first: bool, partial: bool, stage: str) -> None:
        if first:
            self.settings_ = self._settle(self._choose(data, partial))
            self.loss_curve_: list[float] = []
        plan = Plan(
            stage,
            epochs=1 if partial else self.settings_["max_iter"],
            batch_size=min(int(self.settings_["batch_size"]), len(data.rows)),
            learning_rate=self.settings_["learning_rate"],
            schedule="constant" if partial else self.schedule,
            verbose=bool(self.verbose),
        )
        if plan.learning_rate * (alpha := self.settings_["alpha"]) >= 1:
            raise ValueError(f"learning_rate * alpha must be below 1. Got {plan.learning_rate} and {alpha}.")
        self._check_memory(data, plan)
        if first:
            entropy = check_random_state(self.random_state).randint(2**31, size=4)
            self._start(data, np.random.default_rng(entropy), plan, partial)
        self.loss_curve_ += self._train(data, plan, partial)
        self.n_iter_ = len(self.loss_curve_)

    def _count_weights(self, n_inputs: int) -> int:
        return sum(int(a) * int(b) for a, b in itertools.pairwise(self._widths(n_inputs)))

    def _check_memory(self, data: Data, plan: Plan) -> None:
        """Ask for all of it at once: in pieces, the system would agree, and later kill the process."""
        widths = self._widths(data.inputs.width)
        floats = 4 * self._count_weights(widths[0]) + 3 * plan.batch_size * sum(map(int, widths))
        size = 4 * floats * int(self.settings_.get("n_members", 1))
        try:
            if size > 2**30:
                np.empty(size, np.uint8)
        except (MemoryError, ValueError, OverflowError):
            raise MemoryError(f"A model with layers of {widths} needs about {size / 1e9:,.0f} GB to train.") from None

    def _given(self, name: str, otherwise: Any) -> Any:
        """A parameter's value, unless that is "auto"."""
        value = getattr(self, name)
        value = value.item() if isinstance(value, np.generic) else value
        return otherwise if isinstance(value, str) and value == "auto" else value

    def _threads(self) -> int:
        return self.n_threads or default_threads()

    def _backend(self, training: bool = False, members: int = 1) -> Backend:
        return CPU(max(1, self._threads() // members), bfloat16=training and self.precision == "auto")

    def _inputs(self, X: Any) -> tuple[Inputs, type]:
        """X encoded, and the dtype to answer in."""
        self._check_fitted()
        columns = read_columns(self, X, fitted=self.preprocessor_.is_categorical_)
        return Inputs(
            self.preprocessor_._encode(columns)
        ), np.float32 if columns.numbers.dtype == np.float32 else np.float64

    def _through(self, X: Any, *stacks: Sequence[Layer]) -> list[Array]:
        """The output of each stack of layers."""
        (inputs, dtype), backend = self._inputs(X), self._backend()
        return [
            served_outputs(backend, inputs.through(*layers), self.preprocessor_).astype(dtype, copy=False)
            for layers in stacks
        ]

    def _decode(self, codes: Any, layers: Sequence[Layer]) -> Any:
        """Pass codes through a decoder, and back to the original units."""
        codes = check_array(codes, dtype=[np.float64, np.float32], input_name="X")
        if codes.shape[1] != self._n_features_out:
            raise ValueError(f"X has {codes.shape[1]} columns, but the model has {self._n_features_out} components.")
        decoded = outputs(self._backend(), Inputs(np.array(codes, np.float32, order="C"), below=layers))
        rows = self.preprocessor_.inverse_transform(decoded)
        return rows if self.preprocessor_.categories_ else rows.astype(codes.dtype, copy=False)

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
