"""A network of hidden layers under a linear head, fitted to targets."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from skdeep._algorithms.blocks import in_blocks
from skdeep._algorithms.inference import BLOCK_CELLS, served_outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._backends.operations import Activation, Array, Table
from skdeep._training.plan import History, Plan
from skdeep._training.schedules import BUDGET
from skdeep._training.state import Member
from skdeep.estimators import parameters as p
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.labels import as_targets
from skdeep.estimators.network import Network, Parameters
from skdeep.estimators.selection.copies import group_copies
from skdeep.estimators.selection.folds import Folds, make_folds
from skdeep.estimators.selection.links import Link
from skdeep.estimators.selection.selector import Linear, Selector
from skdeep.estimators.selection.totals import match_totals
from skdeep.estimators.validation import check_output

#: Averaging cancels much of what a little overfitting adds, so an ensemble's members train further.
_ENSEMBLE_TOLERANCE = 0.04
#: The weights that scouts may visit, times the rows.
_SCOUTS_BUDGET = BUDGET / 8


@p.estimator
class Supervised(Network):
    """A subclass encodes the targets, and decodes the head's outputs."""

    linear_path: bool = p.parameter(
        True,
        p.BOOLEAN,
        "Whether a fit that stops early also fits a linear model, and weighs it against the network on held-out rows.",
    )

    _attributes: ClassVar = {
        "linear_coef_, linear_intercept_ : ndarray or None": "The linear path's weights, as encoded columns by "
        "outputs, and its biases. Its outputs are added to each network's. None if it has no part in the model."
    }
    #: The parameters and attributes that say what the encoded targets mean.
    _about_targets: ClassVar[tuple[str, ...]]
    __metadata_request__fit = {"groups": True, "X_val": True, "y_val": True, "sample_weight_val": True}  # noqa: RUF012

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
        return self._fit(FitArguments(X, y, sample_weight), FitArguments(X_val, y_val, sample_weight_val), groups)

    @abstractmethod
    def _head_width(self) -> int: ...

    def _read_y(self, y: Any, n: int) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = as_targets(y)
        if len(y) != n:
            raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n}, y has {len(y)}.")
        return y

    def _group_rows(self, data: Data) -> Data:
        return group_copies(self._backend(), data) if self._stops_early(data, incremental=False) else data

    def _stops_early(self, data: Data, incremental: bool) -> bool:
        return not incremental and self._given("early_stopping", True)

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> None:
        super()._start(data, rng, plan, incremental)
        self.linear_coef_: Array | None = None
        self.linear_intercept_: Array | None = None

    def _folds(self, data: Data, plan: Plan, seed: int) -> Folds | None:
        members = 1 if data.remote else len(self.members_)  # a cluster's members all train on the same rows
        affordable = int(_SCOUTS_BUDGET // (plan.epochs * data.n_rows * self._count_weights(data.inputs.width)))
        return make_folds(data, self._strata(data), self._given("validation_fraction", None), members, affordable, seed)

    def _train_validated(self, data: Data, folds: Folds, plan: Plan, first: bool) -> History:
        """Only a first fit screens and blends. A later one has seen the held-out rows, through the linear path."""
        (splits, scouted), link = folds, Link.of(self._objective(data), self._head_width())
        validated = [copy.deepcopy(self.members_[0]) for _ in splits] if scouted else self.members_
        networks = [(member, splits[n % len(splits)]) for n, member in enumerate(validated)]
        networks += [(member, data) for member in self.members_ if scouted]
        selector = Selector(self._backend(), link, data, splits) if first and self._is_discriminative() else None
        if selector and self._has_linear_path():
            selector.fit_linear(plan.deadline)
        for n, (member, rows) in enumerate(networks):
            if selector and self._screens(data):
                member["gates"] = gates = selector.gates(n % len(splits) if rows.validation else None)
                member["coefs"][0] /= np.sqrt(np.mean(gates**2))  # so that the first sums keep their size

        plan = plan._replace(tolerance=_ENSEMBLE_TOLERANCE if self.members_[1:] else 0.0)
        history = self._train_each(networks, plan, incremental=False)
        self._absorb_gates([member for member, _ in networks])

        if selector:
            factor, term, linear = selector.blend(self._stacks(validated), len(self.members_))
            self.linear_coef_, self.linear_intercept_ = linear or (None, None)
            self._rescale_outputs(factor, term)
        if link.quantile is None and self._is_discriminative():
            shift = match_totals(self._backend(), link, data, self._stacks(self.members_), self._linear_path())
            self._rescale_outputs(1.0, shift)
        return history

    def _stacks(self, members: Sequence[Member]) -> list[list[Layer]]:
        return [self._arrange(self._parameters(member)) for member in members]

    def _rescale_outputs(self, factor: Array | float, term: Array) -> None:
        for member in self.members_:
            for depth in self._heads(member):
                member["coefs"][depth] *= factor
                member["intercepts"][depth][:] = member["intercepts"][depth] * factor + term

    def _summarise(self, data: Data, incremental: bool) -> None:
        """For a callback's copy of a model that is still training."""
        self._absorb_gates(self.members_)

    def _absorb_gates(self, members: Sequence[Member]) -> None:
        for member in members:
            if "gates" in member:
                self._absorb(member, member.pop("gates"))

    def _is_discriminative(self) -> bool:
        """Whether the head serves only to predict, and so is free to be rescaled."""
        return True

    def _has_linear_path(self) -> bool:
        return self.linear_path

    def _screens(self, data: Data) -> bool:
        return True

    def _heads(self, member: Member) -> Sequence[int]:
        """The layers that give outputs."""
        return [-1]

    def _absorb(self, member: Member, gates: Array) -> None:
        """Make a factor for each input part of the weights."""
        member["coefs"][0] *= gates[:, None]

    @abstractmethod
    def _strata(self, data: Data) -> Array:
        """What a validation split should keep in proportion, for each row of the table."""

    def _linear_path(self) -> list[Layer]:
        """One layer, or none."""
        arrays = self.linear_coef_, self.linear_intercept_
        return [] if self.linear_coef_ is None else [Linear._make(arrays).layer]

    def _shortcut(self, data: Data) -> Inputs | None:
        return data.inputs.through(*layers) if (layers := self._linear_path()) else None

    def _predict(self, X: Any, decode: Callable[[list[Array]], Array]) -> Array:
        """`decode` the members' outputs, for a block of rows at a time."""
        (inputs, dtype), backend, n_members = self._inputs(X), self._backend(), len(self.members_)
        stacks = [*map(self._layers, range(n_members)), *filter(None, [self._linear_path()])]

        def block(table: Table) -> Array:
            results = [served_outputs(backend, Inputs(table, below=layers), self.preprocessor_) for layers in stacks]
            members = [sum(results[n_members:], z) for z in results[:n_members]]
            return decode([check_output(z).astype(dtype, copy=False) for z in members])

        return in_blocks(block, inputs.table, BLOCK_CELLS // (n_members * self._head_width()) + 1)

    def _output_width(self) -> int:
        return self._head_width()

    def _hidden_widths(self) -> tuple[int, ...]:
        return p.widths(self._given("hidden_layer_sizes", None))

    def _widths(self, n_inputs: int) -> list[int]:
        return [n_inputs, *self._hidden_widths(), self._head_width()]

    def _activations(self) -> list[Activation]:
        """One for each hidden layer."""
        names, depth = self.settings_["activation"], len(self.settings_["hidden_layer_sizes"])
        return [Activation[name.upper()] for name in ([names] * depth if isinstance(names, str) else names)]

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        *hidden, head = zip(parameters.coefs, parameters.intercepts, strict=True)
        layers = zip(hidden, self._activations(), strict=True)
        return [*(Dense(*pair, activation, self.dropout) for pair, activation in layers), Dense(*head)]

    def _encoder(self) -> list[Layer]:
        return self._layers()[:-1]

    def _upgrade(self, version: int) -> None:
        if version < 3 and self.__sklearn_is_fitted__():
            self.linear_coef_ = self.linear_intercept_ = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
