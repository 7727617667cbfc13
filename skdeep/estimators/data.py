"""What a call of ``fit`` was given, before and after it is checked and encoded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from skdeep.algorithms.inputs import Inputs
from skdeep.backends.operations import Array


class Given(NamedTuple):
    X: Any
    y: Any = None
    weights: Any = None
    #: All the labels that partial_fit will meet.
    classes: Any = None
    unlabeled: Any = None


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
