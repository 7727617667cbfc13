"""Which features each kind of column gets."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Graph, Tensor
from skdeep.preprocessing._categories import CategoryEncoder
from skdeep.preprocessing._features.calendar import fit_calendar
from skdeep.preprocessing._features.target_means import TargetMeans, empty_means
from skdeep.preprocessing._features.topics import fit_topics
from skdeep.preprocessing._tables.categorical import Categorical
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.inference import FEW_VALUES

#: A column is an identifier if its rows with repeated values are under this share of those with unique ones.
_FEWEST_RECURRING = 0.02


class Features(Protocol):
    """Numbers that are computed from a column or two, and that are never turned back into them."""

    #: The first of the `columns`.
    column: int

    @property
    def columns(self) -> list[int]: ...

    @property
    def width(self) -> int: ...

    def describe(self) -> str: ...

    def feature_names(self, name: str) -> list[str]: ...

    def transform(self, columns: Columns) -> Array: ...

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> str: ...


def fit_features(sample: Columns, is_stream: bool) -> list[Features]:
    """Those that need no targets."""
    features: list[Features] = []
    for each in sample.schema.times:
        features += fit_calendar(each.column, sample.numbers_of(each.column), each.kind, is_stream)
    for column in sample.schema.text_columns:
        features += fit_topics(column, sample.categorical_at(column))
    return features


def choose_means(
    sample: Columns, one_hots: list[CategoryEncoder], n_responses: int, is_stream: bool
) -> list[TargetMeans]:
    """Unfitted target means for text and high-cardinality columns or, in a stream, for every categorical column."""
    schema, sources = sample.schema, [(column, "ngrams") for column in sample.schema.text_columns]
    encoders = dict(zip(np.flatnonzero(schema.is_categorical).tolist(), one_hots, strict=True))
    codes = [each.column for each in schema.formats if getattr(each, "may_be_codes", False)]
    for column in sorted({*encoders, *codes} - {*schema.ignored}):
        categorical = sample.categorical_at(column)
        one_hot, is_many = encoders.get(column, CategoryEncoder([])), len(categorical.values) > FEW_VALUES
        is_identifier = column not in schema.declared and _is_identifier(categorical, one_hot)
        if (is_many and not is_identifier) or (is_stream and column in encoders):
            # A chunk may be too short to show an identifier, whose later values must not be stored.
            is_unique = len(categorical.codes) == len(categorical.values) == one_hot.width
            is_hashed = is_identifier or column in schema.text_columns or (is_unique and column not in schema.declared)
            sources.append((column, "hash" if is_hashed else "category"))
    return [empty_means(column, source, n_responses, sample.numbers.shape[0]) for column, source in sources]


def _is_identifier(categorical: Categorical, one_hot: CategoryEncoder) -> bool:
    counts = categorical.counts
    n_single = (counts == 1).sum()
    recurring = counts[(counts > 1) & (one_hot.vocabulary.find(categorical.texts) < 0)].sum()
    return bool(n_single > FEW_VALUES and recurring < _FEWEST_RECURRING * n_single)
