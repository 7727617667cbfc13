"""What a call of ``fit`` was given, before and after it is checked and encoded."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from skdeep._algorithms.inputs import Inputs
from skdeep._backends.operations import Array
from skdeep._training.plan import History, Learner, Plan


class FitArguments(NamedTuple):
    X: Any
    y: Any = None
    weights: Any = None
    #: All the labels that partial_fit will meet.
    classes: Any = None
    unlabeled: Any = None
    #: For rows that lie on other machines, it takes the place of the model's own reading.
    read_remotely: "Callable[[Any], Data] | None" = None


class Remote(Protocol):
    """Rows that lie on other machines."""

    def train(
        self, model: Any, sample: "Data", plan: Plan, members: Sequence[Learner] = (), scouts: Sequence[Learner] = ()
    ) -> History:
        """Takes the place of the model's own training, on the rows that are not held out from `sample`.

        Of the `members`, only the weights and the validation are used. The `scouts` train here, alongside.
        """

    def mean_target(self, encode: Callable[[Array], Array]) -> Array:
        """The weighted mean over all the rows."""


class Data(NamedTuple):
    inputs: Inputs
    #: The rows whose weight is not zero. One may be listed several times.
    rows: Array
    #: Whether the inputs lie in [0, 1], and so can be taken for probabilities.
    unit_range: bool
    #: The last inputs are one-hot groups of these sizes.
    one_hot: Sequence[int]
    #: Further rows, whose targets are placeholders.
    unlabeled: Array
    targets: Array | None = None
    groups: Array | None = None
    validation: "Data | None" = None
    #: If there is one, the rows here are only a sample of it.
    remote: Remote | None = None
    #: How many rows that sample stands for.
    stands_for: int = 0
    #: How many rows each stands for, if the weights can be read so.
    counts: Array | None = None

    @property
    def weights(self) -> Array:
        """Those of `rows`."""
        return (
            np.ones(len(self.rows)) if self.inputs.weights is None else self.inputs.weights[self.rows, 0].astype(float)
        )

    @property
    def encoded_targets(self) -> Array:
        """The `targets` of a supervised fit."""
        return cast(Array, self.targets)

    @property
    def is_whole(self) -> bool:
        """Whether all the rows are here."""
        return self.n_rows == len(self.rows)

    @property
    def n_rows(self) -> int:
        return self.stands_for or len(self.rows)
