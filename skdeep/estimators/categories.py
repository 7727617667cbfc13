"""One-hot columns for the categories that are common enough to learn from."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from skdeep._backends.operations import Array

_FEW, _MOST = 32, 256


def common_categories(column: Array, repeats: Array | None = None) -> list[Any]:
    return commonest(*count_categories(column, repeats), len(column))


def count_categories(column: Array, repeats: Array | None = None) -> tuple[Counter[str], dict[str, Any]]:
    """The rows that have each category, and its original value, both by its text.

    A row counts for its `repeats` unless it is its category's only one, or weights would make identifiers common.
    """
    counts = Counter(texts := _texts(column))
    if repeats is not None:
        for text, count in zip(texts, repeats.tolist(), strict=True):
            counts[text] += (count - 1) * (counts[text] > 1)
    return counts, dict(zip(texts, column.tolist(), strict=True))


def commonest(counts: Counter[str], originals: dict[str, Any], n_rows: int) -> list[Any]:
    """All of a few categories, None among them; of many, the commonest. An identifier has none."""
    fewest = 1 if len(counts) <= _FEW else max(3, n_rows / 5000)
    ranked = sorted((-count, text) for text, count in counts.items() if count >= fewest)
    return [originals[text] for text in sorted(text for _, text in ranked[:_MOST])]


def one_hot(column: Array, categories: list[Any]) -> sparse.csr_array:
    """Rare and unseen categories are all zeros."""
    if not categories:
        return sparse.csr_array((len(column), 0), dtype=np.float32)
    # The encoder is made anew because only plain data may be stored with a model.
    encoder = OneHotEncoder(categories=[_texts(categories)], handle_unknown="ignore", dtype=np.float32)
    return sparse.csr_array(
        encoder.set_output(transform="default").fit_transform(np.array(_texts(column), object)[:, None])
    )


def _texts(cells: Any) -> list[str]:
    """So that 1, 1.0 and "1" are one category, whichever way a file happened to be read."""
    return [cell if isinstance(cell, str) else _text(cell) for cell in cells]


def _text(cell: Any) -> str:
    return (
        ""
        if cell is None
        else str(int(cell))
        if isinstance(cell, int | float | np.number | np.bool_) and float(cell).is_integer()
        else str(cell)
    )
