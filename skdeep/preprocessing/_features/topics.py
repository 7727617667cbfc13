"""The topics of a text: latent semantic analysis (Deerwester and others, 1990) of its n-grams."""

from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from skdeep._backends import Array
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._tables.categorical import Categorical
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._tables.words import NGrams

_TOPICS, _MOST_NGRAMS, _MOST_TEXTS = 30, 2**13, 5000


class TopicFeatures(Record):
    """Components of the tf-idf vector. They are zero for a text that has no known n-gram."""

    column: int
    #: The hashes of the commonest n-grams, in ascending order. No word is stored.
    hashes: Array
    idf: Array
    #: A row for each of those n-grams, and a column for each topic.
    components: Array

    @property
    def columns(self) -> list[int]:
        return [self.column]

    @property
    def width(self) -> int:
        return self.components.shape[1]

    def describe(self) -> str:
        return f"{self.width} topics of its n-grams"

    def feature_names(self, name: str) -> list[str]:
        return [f"{name}_topic{n}" for n in range(self.width)]

    def transform(self, columns: Columns) -> Array:
        categorical = columns.categorical_at(self.column)
        return self._project(categorical.ngrams)[categorical.codes]

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> str:
        raise no_export(names[0])

    def _project(self, ngrams: NGrams) -> Array:
        known = np.searchsorted(self.hashes, ngrams.hashes).clip(max=len(self.hashes) - 1)
        idf = self.idf[known] * (self.hashes[known] == ngrams.hashes)
        lengths = np.sqrt(ngrams.occurrences @ idf**2).clip(1e-6)
        return ngrams.occurrences @ (idf[:, None] * self.components[known]) / lengths[:, None]


def no_export(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} is learnt from through hashes of its text, which ONNX cannot compute. "
        f"Fit again with column_types={{{name!r}: 'category'}} or 'ignore'."
    )


def fit_topics(column: int, categorical: Categorical) -> list[TopicFeatures]:
    chosen = np.argsort(categorical.hashes, kind="stable")[:_MOST_TEXTS]  # whatever the order of the rows
    ngrams = Categorical([categorical.values[n] for n in chosen], np.arange(len(chosen))).ngrams
    counts = ngrams.occurrences.sum(axis=0)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_NGRAMS, (counts > 1).sum())])
    if not (n_topics := min(_TOPICS, len(chosen) // 4, len(kept))):
        return []
    idf = (1 + np.log(len(chosen) / counts[kept])).astype(np.float32)
    vectors = normalize(ngrams.occurrences[:, kept].multiply(idf).tocsr())
    _, sizes, components = randomized_svd(vectors, n_topics, n_iter=3, random_state=0)
    factor = np.sqrt(len(chosen) / np.mean(sizes**2))  # gives them a mean square of 1
    return [TopicFeatures(column, ngrams.hashes[kept], idf, np.ascontiguousarray(components.T * factor, np.float32))]
