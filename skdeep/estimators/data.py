"""What a call of ``fit`` was given, before and after it is checked and encoded."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from skdeep.algorithms.inputs import Inputs
from skdeep.backends.operations import Array
from skdeep.training.plan import History, Plan


class Given(NamedTuple):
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

    def train(self, model: Any, sample: "Data", plan: Plan) -> History:
        """Takes the place of the model's own training."""


class Data(NamedTuple):
    inputs: Inputs
    #: The rows whose weight is not zero.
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

    @property
    def n_rows(self) -> int:
        return self.stands_for or len(self.rows)
