"""The encoder of class labels, which keeps their types."""

import itertools
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from skdeep._algorithms import Head
from skdeep._backends import MISSING, Array, Loss, Table
from skdeep._utils import Record, limits
from skdeep.preprocessing._matrices import one_hot
from skdeep.preprocessing._tables.categorical import is_missing
from skdeep.preprocessing._tables.containers import as_frame, to_array
from skdeep.preprocessing._targets import check_targets


class ClassTargets(Record):
    """Each column of y is a target. Two classes share one logit, and more have a softmax."""

    #: "single", "multilabel" (columns of zeros and ones) or "several".
    kind: str = "single"
    classes: list[Array] = field(default_factory=list)

    @property
    def outputs(self) -> list[slice]:
        """The logits of each target."""
        ends = itertools.accumulate((1 if len(classes) == 2 else len(classes) for classes in self.classes), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @property
    def width(self) -> int:
        return self.outputs[-1].stop

    n_responses = width

    @property
    def heads(self) -> list[Head]:
        if self.kind == "multilabel":
            return [Head(Loss.SIGMOID)]
        losses = [Loss.SIGMOID if len(classes) == 2 else Loss.SOFTMAX for classes in self.classes]
        return [Head(losses[n], outputs, slice(n, n + 1)) for n, outputs in enumerate(self.outputs)]

    def check(self, y: Any, n_rows: int) -> list[Array]:
        """One array of labels for each target. Among several targets, missing labels are masked."""
        y = check_targets(y, n_rows)
        if hasattr(y, "iloc") and y.ndim == 2:  # its columns' names may repeat, which narwhals refuses
            y = y.set_axis(range(y.shape[1]), axis=1)
        if (frame := as_frame(y)) is not None:
            columns = list(map(to_array, frame.iter_columns()))
        else:
            columns = [y] if len(y.shape) == 1 else [y[:, j] for j in range(y.shape[1])]
        return list(map(_partial_labels if columns[1:] else _labels, columns))

    def fit(self, y: list[Array], weights: Array | None, classes: Any = None) -> None:
        y = list(map(np.ma.compressed, y))
        if classes is None and not all(sizes := list(map(len, y))):
            raise ValueError(f"Target {sizes.index(0)} of y is missing in every row.")
        for_each_target = classes is not None and all(np.ndim(each) == 1 for each in classes)
        if len(y) == 1:
            self.kind, self.classes = "single", [_find_classes(y[0], classes)]
        elif not for_each_target and all(each.dtype.kind in "biuf" and np.isin(each, [0, 1]).all() for each in y):
            self.kind, self.classes = "multilabel", [np.array([0, 1], each.dtype) for each in y]
        else:
            declared = classes if for_each_target else [None] * len(y)
            if len(declared) != len(y):
                raise ValueError(f"classes has {len(declared)} entries, but y has {len(y)} targets.")
            self.kind, self.classes = "several", list(map(_find_classes, y, declared, strict=True))

    def summarise(self, y: list[Array], weights: Array, sample: Array) -> list[tuple[Array, Array]]:
        """Each target's labels, and the total weight of each."""
        summaries = []
        for column in y:
            labels, codes = np.unique(np.ma.compressed(column), return_inverse=True)
            if labels.dtype.kind == "f" and (labels % 1).any():
                _find_classes(labels)  # which refuses them, before they pile up
            summaries.append((labels, np.bincount(codes, weights[~np.ma.getmaskarray(column)])))
        return summaries

    def fit_summaries(self, summaries: Sequence[list[tuple[Array, Array]]]) -> list[Array]:
        found = list(map(_join_summaries, zip(*summaries, strict=True)))
        n = max(20, 2 * max(len(labels) for labels, _ in found))  # with fewer repeats, scikit-learn doubts the labels
        self.fit([np.resize(labels, n * bool(len(labels))) for labels, _ in found], None)
        pairs = zip(found, self.classes, strict=True)
        return [np.bincount(_encode(labels, known), totals, len(known)) for (labels, totals), known in pairs]

    def transform(self, y: list[Array], is_unseen: bool = True) -> Array:
        if len(y) != len(self.classes):
            raise ValueError(f"y has {len(y)} targets, but the model has {len(self.classes)}.")
        encoded = np.full((len(y[0]), len(y)), MISSING)
        for out, labels, classes in zip(encoded.T, y, self.classes, strict=True):
            if (is_known := ~np.ma.getmaskarray(labels)).any():
                out[is_known] = _encode(np.ma.compressed(labels), classes)
        return encoded

    def inverse_transform(self, codes: Array) -> Array:
        labels = [classes[code] for classes, code in zip(self.classes, codes.T, strict=True)]
        return labels[0] if self.kind == "single" else side_by_side(labels)

    def responses(self, encoded: Array) -> Table:
        """What target means are means of: an indicator for each logit, or its mean where the label is missing."""
        blocks = []
        for codes, classes in zip(_codes(encoded), self.classes, strict=True):
            block = sparse.csr_array(one_hot(codes, len(classes)))[:, int(len(classes) == 2) :]
            shares = sparse.csr_array(block.sum(axis=0)[None] / max((codes >= 0).sum(), 1), dtype=np.float32)
            blocks.append(block + sparse.csr_array(codes[:, None] < 0) @ shares)
        return sparse.hstack(blocks, "csr")

    def strata(self, encoded: Array, rows: Array) -> Array:
        return encoded[:, 0]

    def class_totals(self, encoded: Array, weights: Array | None) -> list[Array]:
        """The total weight of each class, for each target."""
        pairs = zip(_codes(encoded), self.classes, strict=True)
        return [np.bincount(codes + 1, weights, len(classes) + 1)[1:] for codes, classes in pairs]

    def apply_class_weight(
        self, encoded: Array, weights: Array, class_weight: Any, totals: list[Array] | None
    ) -> Array:
        """Multiply the rows' weights by their classes', for each target. `totals` may cover more rows than these."""
        rules = class_weight if isinstance(class_weight, list) else [class_weight] * len(self.classes)
        if len(rules) != len(self.classes):
            raise ValueError(f"class_weight has {len(rules)} entries, but y has {len(self.classes)} targets.")
        by_class = map(_class_weights, rules, self.classes, totals or self.class_totals(encoded, weights), strict=True)
        factors = [np.r_[each, 1][codes] for each, codes in zip(by_class, _codes(encoded), strict=True)]
        weights = weights * np.prod(factors, axis=0)
        if not (np.isfinite(weights).all() and np.min(factors) >= 0):
            raise ValueError(f"class_weight={class_weight!r} gives weights that are negative or not finite.")
        return weights


def side_by_side(columns: list[Array]) -> Array:
    alike = len({column.dtype.kind for column in columns}) == 1
    return np.column_stack(columns if alike else [column.astype(object) for column in columns])


def _codes(encoded: Array) -> Array:
    """A row of class numbers for each target, with -1 for a missing label."""
    return np.maximum(encoded.T, -1).astype(int)


def _join_summaries(summaries: Sequence[tuple[Array, Array]]) -> list[Array]:
    """A partition that has no labels says nothing about their type."""
    labelled = [each for each in summaries if len(each[0])] or summaries
    return list(map(np.concatenate, zip(*labelled, strict=True)))


def _partial_labels(column: Any) -> Array:
    cells = np.asarray(column)
    if cells.dtype == object:
        missing = np.array([not isinstance(cell, str) and is_missing(cell) for cell in cells], bool)
    else:
        missing = cells != cells
    if not missing.any():
        return _labels(cells)
    known = np.zeros(0) if missing.all() else _labels(cells[~missing])
    labels = np.ma.masked_all(len(cells), known.dtype)
    labels[~missing] = known
    return labels


def _labels(column: Any) -> Array:
    labels = np.asarray(column)
    if labels.dtype == object:
        cells = labels.tolist()
        if any(is_missing(cell) for cell in cells if not isinstance(cell, str)):
            raise ValueError("Input y contains NaN or other missing labels. Drop those rows.")
        if len(kinds := {isinstance(cell, str) for cell in cells}) > 1:
            raise ValueError("Unknown label type: y mixes strings with other labels.")
        labels = labels if True in kinds else np.array(cells)
    return check_array(labels, ensure_2d=False, dtype=None, input_name="y") if labels.dtype.kind in "fc" else labels


def _find_classes(labels: Array, declared: Any = None) -> Array:
    if type_of_target(labels, input_name="y", raise_unknown=True) == "continuous":
        raise ValueError("Unknown label type: continuous. A classifier needs classes; for numbers, use a regressor.")
    classes = np.unique(labels if declared is None else list(declared))
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least two classes, but y has one class: {classes.tolist()}.")
    limits.check_count(len(classes), limits.MOST_CLASSES, "y", "classes")
    return classes


def _encode(labels: Array, classes: Array) -> Array:
    try:
        codes = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        unknown = labels[classes[codes] != labels]
    except TypeError:  # numbers against strings
        unknown = labels
    if len(unknown):
        raise ValueError(f"y has labels that are not in classes_: {list(dict.fromkeys(unknown.tolist()))[:10]}.")
    return codes


def _class_weights(rule: Any, classes: Array, totals: Array) -> Array:
    if rule == "balanced":
        return np.divide(totals.sum(), totals, out=np.zeros(len(classes)), where=totals > 0)
    names = classes.tolist()
    # A fold may lack a class that has a weight, but then no class that it has can lack one.
    if not isinstance(rule, dict) or (set(rule) - set(names) and set(names) - set(rule)):
        raise ValueError(f"class_weight must be a dict on the classes {names}. Got {rule!r}.")
    return np.array([rule.get(name, 1) for name in names], float)
