"""The encoded rows that a fit trains on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from skdeep._algorithms import Inputs
from skdeep._backends import Array, Table

if TYPE_CHECKING:
    from skdeep._training.plan import History, Job, Plan, Trainer


#: In place of a group: each time that the row is listed, it is a group of its own.
INDEPENDENT = -1


class Remote(Protocol):
    """Rows that lie on other machines."""

    def train(self, trainer: Trainer, jobs: Sequence[Job], plan: Plan) -> History:
        """Train on the cluster's rows, except those that are held out for validation."""

    def mean_target(self, encode: Callable[[Array], Array]) -> Array:
        """The weighted mean over all the rows, without the cells that are NaN."""


class TrainingData(NamedTuple):
    inputs: Inputs
    #: The rows whose weight is not zero. One may be listed several times.
    rows: Array
    #: Whether the inputs lie in [0, 1], and so can be taken for probabilities.
    unit_range: bool
    #: The last inputs are one-hot groups of these sizes.
    one_hot: Sequence[int]
    #: Further rows, whose targets are placeholders.
    unlabeled: Array
    #: A column for each target, or None.
    targets: Any = None
    groups: Array | None = None
    validation: TrainingData | None = None
    #: The full data on a cluster, of which these rows are a sample.
    remote: Remote | None = None
    #: How many rows that sample stands for.
    n_total_rows: int = 0
    #: How many rows each stands for, if the weights can be read so.
    counts: Array | None = None
    #: Whether the rows are one chunk of a stream, as in partial_fit.
    incremental: bool = False
    #: For a later chunk: an object that lasts as long as the stream, and so owns what is kept between chunks.
    stream: object = None
    #: The rows before their encoding, for a model that asks for them.
    cells: Any = None

    @property
    def weights(self) -> Array:
        """The weight of each of the `rows`."""
        weights = self.inputs.weights
        return np.ones(len(self.rows)) if weights is None else weights[self.rows, 0].astype(float)

    def sample(self, most: int) -> TrainingData:
        """With up to `most` of the rows, which are the same ones each time."""
        return self._replace(rows=np.sort(np.random.default_rng(0).permutation(self.rows)[:most]))

    def with_table(self, table: Table) -> TrainingData:
        return self._replace(inputs=self.inputs._replace(table=table))

    @property
    def has_all_rows(self) -> bool:
        """Whether all the rows are here."""
        return self.n_rows == len(self.rows)

    @property
    def n_rows(self) -> int:
        return self.n_total_rows or len(self.rows)


def group_ids(rows: Array, groups: Array | None) -> Array:
    """A number for each of the rows, which only those of one group share."""
    own = np.arange(len(rows))
    return own if groups is None else np.where(groups[rows] == INDEPENDENT, own, groups[rows] + len(rows))


def known_sums(cells: Array, weights: Array) -> Array:
    """Two rows: the weighted sum of each column's cells that are not NaN, and their weight."""
    is_known = ~np.isnan(cells)
    return np.array([np.einsum("i,i...->...", weights, each) for each in (np.where(is_known, cells, 0), is_known)])


def known_mean(sums: Sequence[Array]) -> Array:
    """Join the `known_sums` of several blocks. A column with no known cell has a mean of NaN."""
    total, weight = np.sum(sums, axis=0)
    return total / np.where(weight > 0, weight, np.nan)
