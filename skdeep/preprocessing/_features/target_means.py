"""Target encoding: the mean target of a category, or of a text's n-grams.

A training row gets the means of the rows before it in a random order (Prokhorenkova and others, 2018). Neither its own
target nor its duplicates' has any part in them. Means over all the other folds would not do: beside a category's
total, which a network can learn, they give away the targets of the row's own fold.
"""

import itertools
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from skdeep._backends import Array
from skdeep._utils import Graph, Record, Tensor
from skdeep.preprocessing._features.crosses import Cross
from skdeep.preprocessing._features.topics import no_export
from skdeep.preprocessing._tables.columns import Columns
from skdeep.preprocessing._vocabulary import Vocabulary

#: The shrinkage of an n-gram's mean. That of a category's is estimated.
_NGRAM_PRIOR_ROWS = 10.0
#: The random order is one of blocks of rows.
_BLOCKS = 32
_MOST_HASHES = 2**22
_MOST_OUTPUTS = 32


class TargetStatistics(NamedTuple):
    """What some rows say about the targets."""

    #: For each row: its weight, that times each of its responses, and 1 to count it.
    terms: Array
    #: Two rows: the sums of the terms, and their sums with the responses squared.
    totals: Array
    blocks: Array
    #: Whether the rows are "new", or were "seen" before, or "replace" all earlier rows of their categories.
    status: Literal["new", "seen", "replace"]


def target_statistics(responses: Any, weights: Array, groups: Array, status: Any = "new") -> TargetStatistics:
    """Rows of one group fall in one block. Many responses are summed up by a random projection."""
    if responses.shape[1] > _MOST_OUTPUTS:
        responses = responses @ np.random.RandomState(0).standard_normal((responses.shape[1], _MOST_OUTPUTS))
    values = np.c_[np.ones(len(weights)), responses.toarray() if sparse.issparse(responses) else responses]
    terms, group = weights[:, None] * values, np.unique(groups, return_inverse=True)[1]
    terms, values = (np.c_[each, np.ones(len(each))] for each in (terms, values))
    blocks = (np.random.default_rng(0).permutation(group.max() + 1) % _BLOCKS)[group]
    return TargetStatistics(terms, np.array([terms.sum(axis=0), (terms * values).sum(axis=0)]), blocks, status)


class TargetMeans(Record):
    """Shrunk means of each response, in its standard deviations, and then how common the key is."""

    column: int
    #: What the keys are: each "category", a "hash" of it where the values must not be stored, or its "ngrams".
    source: str
    vocabulary: Vocabulary
    #: The sums of the `TargetStatistics.terms` for each key, and the `TargetStatistics.totals`.
    sums: Array
    totals: Array = field(default_factory=lambda: np.zeros((2, 1)))
    #: Frequencies are counts among this many rows, however many there come to be.
    n_rows: float = 1000.0
    #: A mean is shrunk as if its key had this many more rows, with the overall mean as their target.
    prior_rows: float = _NGRAM_PRIOR_ROWS
    #: If there is one, its cells are the categories, and `column` is its first.
    cross: Cross | None = None

    @property
    def columns(self) -> list[int]:
        return self.cross.columns if self.cross else [self.column]

    @property
    def n_responses(self) -> int:
        return self.sums.shape[1] - 2

    @property
    def width(self) -> int:
        """A cross with a number has no frequency. That would be zero, as never in training, for every later date."""
        return self.n_responses + (not (self.cross and any(each.unit for each in self.cross.levels)))

    def describe(self) -> str:
        keys = "n-grams" if self.source == "ngrams" else "pairs" if self.columns[1:] else "values"
        return f"target means of {len(self.sums):,} {keys}"

    def feature_names(self, name: str) -> list[str]:
        name = f"{name}_ngrams" if self.source == "ngrams" else f"{name}_cross" if self.cross else name
        return [*(f"{name}_target_mean{n}" for n in range(self.n_responses)), f"{name}_frequency"][: self.width]

    def transform(self, columns: Columns) -> Array:
        keys, occurrences, codes = self._read(columns)
        sums = self._sums_at(self.vocabulary.find(keys))
        return np.c_[self._means(occurrences, sums), self._frequencies(occurrences, sums)][codes, : self.width]

    def learn(self, columns: Columns, statistics: TargetStatistics) -> tuple[TargetMeans, Array]:
        """Return a copy that knows these rows too, and their features. The vocabulary, which they share, grows."""
        keys, occurrences, codes = self._read(columns)
        places = self.vocabulary.add(keys)
        before, added = self._sums_at(places), _sum_by_key(occurrences, codes, statistics.terms)
        if statistics.status != "new":  # start from what was known without them
            is_left = (statistics.status == "seen") & (before[:, :1] > added[:, :1])
            before = np.where(is_left, before - added, 0)
        totals = {"new": self.totals + statistics.totals, "seen": self.totals, "replace": statistics.totals}
        sums = np.pad(self.sums, [(0, len(self.vocabulary.keys) - len(self.sums)), (0, 0)])
        sums[places] = before
        np.add.at(sums, places, added.astype(np.float32))  # two spellings may have one place
        learnt = replace(self, sums=sums, totals=totals[statistics.status])
        if self.source != "ngrams":
            learnt.prior_rows = learnt._estimate_prior(before + added)

        features = np.empty((len(codes), self.n_responses + 1), np.float32)
        features[:, -1] = learnt._frequencies(occurrences[codes], before + added, own=1)
        for block in range(statistics.blocks.max() + 1):
            own = occurrences[codes[rows := np.flatnonzero(statistics.blocks == block)]]
            features[rows, :-1] = learnt._means(own, before)
            before += own.T @ statistics.terms[rows]
        return learnt, features[:, : self.width]

    def tally(self, columns: Columns, statistics: TargetStatistics) -> TargetMeans:
        """The sums of these rows alone."""
        keys, occurrences, codes = self._read(columns)
        vocabulary = Vocabulary(keys, self.vocabulary.takes_other_spellings)
        sums = _sum_by_key(occurrences, codes, statistics.terms).astype(np.float32)
        return replace(self, vocabulary=vocabulary, sums=sums, totals=statistics.totals)

    def merge(self, other: TargetMeans) -> TargetMeans:
        vocabulary = Vocabulary(list(self.vocabulary.keys), self.vocabulary.takes_other_spellings)
        places = vocabulary.add(other.vocabulary.keys[: len(other.sums)])
        np.add.at(sums := np.pad(self.sums, [(0, len(vocabulary.keys) - len(self.sums)), (0, 0)]), places, other.sums)
        return replace(self, vocabulary=vocabulary, sums=sums, totals=self.totals + other.totals)

    def drop_singletons(self) -> TargetMeans:
        """Forget the categories that have one row, if such rarely recur (Good, 1953). They are identifiers."""
        counts = self.sums[:, -1]
        if self.source != "category" or 2 * (counts == 2).sum() >= 0.1 * (counts <= 1).sum():
            return self
        keys = list(itertools.compress(self.vocabulary.keys, counts > 1))
        return replace(self, vocabulary=Vocabulary(keys, not self.cross), sums=self.sums[counts > 1])

    def to_onnx(self, graph: Graph, inputs: list[Tensor], names: Sequence[str]) -> str:
        if self.source != "category":
            raise no_export(names[0])
        column = self.cross.to_onnx(graph, inputs, names) if self.cross else inputs[0]
        sums = self._sums_at(np.r_[: len(self.vocabulary.keys), -1])
        each = sparse.eye_array(len(sums), format="csr")
        table = np.c_[self._means(each, sums), self._frequencies(each, sums)][:, : self.width].astype(np.float32)
        codes = self.vocabulary.to_onnx(graph, column, names[0])
        return graph("Gather", table, graph("Reshape", codes, np.array([-1], np.int64)))

    def _read(self, columns: Columns) -> tuple[list[Any], Any, Array]:
        """The keys that occur; those of each distinct value, as a sparse row; and the value of each row."""
        categorical = self.cross.cells(columns) if self.cross else columns.categorical_at(self.column)
        if self.source == "ngrams":
            return categorical.ngrams.hashes.tolist(), categorical.ngrams.occurrences, categorical.codes
        if self.source == "category":
            return categorical.texts, sparse.eye_array(len(categorical.values), format="csr"), categorical.codes
        hashes, codes = np.unique(categorical.hashes % _MOST_HASHES, return_inverse=True)
        return hashes.tolist(), sparse.eye_array(len(hashes), format="csr"), codes[categorical.codes]

    def _sums_at(self, places: Array) -> Array:
        sums, is_known = np.zeros((len(places), self.sums.shape[1])), (places >= 0) & (places < len(self.sums))
        sums[is_known] = self.sums[places[is_known]]
        return sums

    def _standardised(self, sums: Array) -> Array:
        """The sums that standardised responses would have."""
        mean, square = self.totals[:, 1:-1] / (weight := self.totals[0, 0])
        return (sums[:, 1:-1] - sums[:, :1] * mean) / np.sqrt(np.maximum(square - mean**2, 0) + 1 / weight)

    def _estimate_prior(self, sums: Array) -> float:
        """The variance within categories over that between them, by the analysis of variance.

        A shrunk mean is then the expected target however few rows are behind it. So it means the same to a row that
        comes early in the order as to a new row.
        """
        between = (np.mean(self._standardised(sums) ** 2, axis=1) / sums[:, 0].clip(1e-30)).sum() - len(sums)
        share = (between + 5) / (max(sums[:, 0].sum() - len(sums), 0) + 20)  # as if 20 more rows had shown a quarter
        return float(1 / np.clip(share, 0.01, 0.95) - 1)

    def _means(self, occurrences: Any, sums: Array) -> Array:
        shrunk = self._standardised(sums) / (sums[:, :1] + self.prior_rows)
        return 2 * np.arcsinh(occurrences @ shrunk / np.sqrt(np.diff(occurrences.indptr).clip(1))[:, None] / 2)

    def _frequencies(self, occurrences: Any, sums: Array, own: int = 0) -> Array:
        """The logarithm of the mean count of a row's keys, without its `own`.

        Rows count alike. A weight may follow the target, and would show in a total that lacks it.
        """
        counts = occurrences @ sums[:, -1] / np.diff(occurrences.indptr).clip(1) - own
        return np.log1p(np.maximum(counts, 0) * self.n_rows / self.totals[0, -1]) / 2


def empty_means(column: int, source: str, n_responses: int, n_rows: int, cross: Cross | None = None) -> TargetMeans:
    sums = np.zeros((0, 2 + min(n_responses, _MOST_OUTPUTS)), np.float32)
    vocabulary = Vocabulary([], source == "category" and not cross)
    return TargetMeans(column, source, vocabulary, sums, n_rows=max(n_rows, 1000), cross=cross)


def _sum_by_key(occurrences: Any, codes: Array, terms: Array) -> Array:
    return occurrences.T @ np.column_stack([np.bincount(codes, each, occurrences.shape[0]) for each in terms.T])
