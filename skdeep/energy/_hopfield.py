"""The Hopfield network."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import issymmetric
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from skdeep._algorithms import BLOCK_CELLS
from skdeep._algorithms.energy import hopfield
from skdeep._backends import Array, Table
from skdeep._utils import parameters as p, versioned
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._ranges import measure_ranges
from skdeep.preprocessing._tables.columns import read_columns
from skdeep.preprocessing._tables.schema import Schema

_RULES = {"projection": hopfield.projection, "hebbian": hopfield.hebbian}
#: Their weights take 2 GB.
_MOST_UNITS = 2**14
#: The Hebbian rule leaves this share of the stored cells unstable at 0.18 random patterns a unit, well past capacity.
_UNSTABLE_SHARE = 0.01


@versioned
@p.estimator
class HopfieldNetwork(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """An associative memory: `fit` stores patterns, and `transform` recalls them from damaged copies.

    Each column is a unit, which is on or off. All the columns share two levels, such as 0 and 1, or -1 and 1,
    and a cell counts as the nearer one. In `transform`, a cell that is missing or exactly halfway is unknown.

    Examples
    --------
    >>> from skdeep import HopfieldNetwork
    >>> memory = HopfieldNetwork().fit([[1, 1, 1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 1, 0, 1, 0]])
    >>> memory.transform([[1, 1, 1, None, 0, 0, 0, 1]])
    array([[1., 1., 1., 1., 0., 0., 0., 0.]])
    """

    rule: str = p.parameter(
        "projection",
        p.one_of(*_RULES),
        "'projection' makes every pattern stable, even if they are alike, and corrects errors up to about 0.5 "
        "patterns a unit. 'hebbian' sums their outer products, and holds about 0.14 unrelated patterns a unit.",
        kw_only=False,
    )

    _attributes: ClassVar = {
        "weights_ : ndarray of shape (n_features, n_features)": "Symmetric, with a zero diagonal, for states of ±1.",
        "levels_ : ndarray of shape (2,)": "The values for off and on: the lowest and highest that the first fit saw.",
        "n_patterns_ : int": "The rows stored so far.",
        "n_features_in_ : int": "The number of columns of X.",
        "feature_names_in_ : ndarray of str": "Their names, if X had any.",
    }

    def fit(self, X: Any, y: None = None) -> Self:
        """Store the rows of X, and forget any others. y is ignored."""
        return self._store(X, first=True)

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Store the rows of X as well, as if one `fit` had been given them all. y is ignored."""
        return self._store(X, first=not hasattr(self, "weights_"))

    def transform(self, X: Any) -> Array:
        """Return the stable state that each row of X falls into, in `levels_`. It depends on no other row."""
        table, recalled = self._read(X), []
        for states in self._blocks(table):
            for _ in hopfield.recall(self.weights_, states, stride=128):  # Python sees Ctrl-C between strides
                pass
            recalled.append(self._cells(states, table))
        return np.vstack(recalled)

    def staged_transform(self, X: Any) -> Iterator[Array]:
        """Yield X as the network reads it, and again each time that one unit of every unsettled row has changed."""
        states = np.vstack(list(self._blocks(table := self._read(X))))
        yield self._cells(states, table)
        for _ in hopfield.recall(self.weights_, states, stride=1):
            yield self._cells(states, table)

    def energy(self, X: Any) -> Array:
        """Return ``-s @ weights_ @ s / 2`` for the states s of each row. An unknown cell adds nothing."""
        return np.concatenate([hopfield.energy(self.weights_, states) for states in self._blocks(self._read(X))])

    def _store(self, X: Any, first: bool) -> Self:
        p.check_parameters(self)
        draft = copy.copy(self)  # so that a failure changes nothing
        table = draft._read(X, first)
        if first:
            draft._start(table)
        elif self.rule != self._rule:
            raise ValueError(f"rule changed from {self._rule!r} to {self.rule!r}. Call fit to start again.")
        couplings = draft.weights_ + np.diag(draft._own_couplings)
        for patterns in draft._blocks(table, storing=True):
            couplings += _RULES[self.rule](couplings, patterns)
        draft._own_couplings, draft.weights_ = couplings.diagonal().copy(), couplings
        np.fill_diagonal(couplings, 0)
        draft.n_patterns_ += table.shape[0]
        draft._warn_if_full(table)
        self.__dict__ = draft.__dict__
        return self

    def _start(self, table: Table) -> None:
        if (width := table.shape[1]) > _MOST_UNITS:
            raise ValueError(f"X has {width:,} columns. Every pair has a weight, so the limit is {_MOST_UNITS:,}.")
        low, high = measure_ranges(table).bounds
        if not low < high:
            raise ValueError(f"A first fit needs cells that are on and cells that are off, but X has only {low:g}.")
        self.levels_, self.n_patterns_, self._rule = np.array([low, high]), 0, self.rule
        self.weights_, self._own_couplings = np.zeros((width, width)), np.zeros(width)

    def _warn_if_full(self, table: Table) -> None:
        n, width = table.shape
        if self.rule == "projection":
            if (rank := round(self._own_couplings.sum())) > width / 2:
                problem = f"{rank} independent patterns in {width} units leave little power to correct errors."
                warnings.warn(f"{problem} Store at most {width // 2}.", stacklevel=4)
            return
        unstable = sum(hopfield.count_unstable(self.weights_, states) for states in self._blocks(table, storing=True))
        if (share := unstable / (n * width)) > _UNSTABLE_SHARE:
            problem = f"The patterns are too many or too alike for rule='hebbian': {share:.0%} of their cells"
            warnings.warn(f"{problem} are unstable. Store fewer, or use rule='projection'.", stacklevel=4)

    def _read(self, X: Any, first: bool = False) -> Table:
        if not first:
            check_is_fitted(self)
            weights, width = self.weights_, self.n_features_in_
            # With any others, the energy need not fall, and recall might never end.
            if np.shape(weights) != (width, width) or weights.diagonal().any() or not issymmetric(weights, atol=1e-12):
                raise ValueError(f"weights_ must be symmetric, of shape ({width}, {width}), with a zero diagonal.")
        columns = read_columns(self, X, None if first else Schema(np.zeros(self.n_features_in_, bool)))
        if columns.schema.times:
            raise ValueError(f"Column {columns.name(columns.schema.times[0].column)!r} of X must hold numbers.")
        columns.check_bounds()
        return columns.numbers

    def _blocks(self, table: Table, storing: bool = False) -> Iterator[Array]:
        """The states of a few rows at a time."""
        for rows in gen_batches(table.shape[0], min(BLOCK_CELLS // table.shape[1], 1024)):
            offsets = dense(table[rows]).astype(float, order="C") - self.levels_.mean()
            yield np.nan_to_num(np.where(storing & (offsets == 0), -1, np.sign(offsets)))

    def _cells(self, states: Array, like: Table) -> Array:
        values = np.array([np.nan, *self.levels_[::-1]], np.float32 if like.dtype == np.float32 else np.float64)
        return values[states.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
