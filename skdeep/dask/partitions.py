"""Cut X, y and the weights into partitions of the same rows."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skdeep._backends import Array
from skdeep._base import FitArguments, read_weights
from skdeep._utils import require
from skdeep.dask.tasks import Task, compute, constant, task


def is_lazy(table: Any) -> bool:
    return require("dask", "dask").is_dask_collection(table)


def is_array(table: Any) -> bool:
    return isinstance(table, require("dask.array", "dask").Array)


def check_rows(X: Any) -> None:
    if getattr(X, "ndim", 0) < 2:
        raise ValueError("X must have at least two dimensions: a Dask DataFrame, or a Dask array of rows by columns.")


def partitions(X: Any, y: Any, weights: Any) -> list[Task]:
    """For each partition, a task that returns its rows of X, y and the weights, as `FitArguments`."""
    if not is_lazy(X):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}. "
            "Use dask.array.from_array or dask.dataframe.from_pandas, or fit the estimator itself."
        )
    check_rows(X)
    blocks = blocks_of(X)
    others = _align(X, len(blocks), y, "y"), _align(X, len(blocks), weights, "sample_weight")
    return [task(_as_arguments, *each) for each in zip(blocks, *others, strict=True)]


def weights_of(part: FitArguments) -> Array:
    n, weights = part.X.shape[0], part.sample_weight
    if weights is None:
        return np.ones(n)
    is_zero = np.ndim(weights) == 1 and not np.asarray(weights, float).any()  # one partition's weights may all be zero
    return np.zeros(n) if is_zero else np.asarray(read_weights(weights, n, "sample_weight"))


def take(table: Any, rows: Any) -> Any:
    return None if table is None else table.iloc[rows] if hasattr(table, "iloc") else table[rows]


def stack(tables: Any) -> Any:
    """Concatenate tables of one kind, one above the other."""
    if tables[0] is None:
        return None
    if hasattr(tables[0], "iloc"):
        return require("dask.dataframe.dispatch", "dask").concat(list(tables), ignore_order=True)
    return sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.concatenate(tables)


def blocks_of(table: Any) -> list[Task]:
    """A task for each block of rows, with all of their columns."""
    if is_array(table):
        table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
    # Optimised apart, X and y would each read their common source, and might not even cut it alike.
    blocks = table.to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def known_lengths(table: Any) -> list[int] | None:
    return list(table.chunks[0]) if is_array(table) and not math.isnan(table.shape[0]) else None


def _lengths(table: Any) -> list[int]:
    return known_lengths(table) or compute([task(lambda rows: rows.shape[0], block) for block in blocks_of(table)])


def _align(X: Any, n_blocks: int, other: Any, name: str) -> list[Task]:
    """Cut `other`, which is y or the weights, into the same `n_blocks` blocks of rows as X."""
    if other is None or np.isscalar(other):
        return [other] * n_blocks
    if hasattr(X, "index") and not hasattr(other, "loc"):
        raise ValueError(f"X is a Dask DataFrame, but {name} has no index to pair the rows by. {_pairing_remedy(name)}")
    if is_lazy(other):
        blocks, known = blocks_of(other), [known_lengths(X), known_lengths(other)]
        if len(blocks) == n_blocks and (None in known or known[0] == known[1]):
            return blocks
        return _repartition(blocks, _lengths(other), _lengths(X), name)
    other = other.tocsr() if sparse.issparse(other) else other if hasattr(other, "iloc") else np.asarray(other)
    return _repartition([constant(other)], [other.shape[0]], _lengths(X), name)


def _repartition(blocks: list[Task], lengths: list[int], wanted: list[int], name: str) -> list[Task]:
    if sum(lengths) != sum(wanted):
        raise ValueError(f"Found inconsistent numbers of samples: X has {sum(wanted)}, {name} has {sum(lengths)}.")
    starts, cut = np.cumsum([0, *lengths[:-1]]), []
    for start, stop in itertools.pairwise(itertools.accumulate(wanted, initial=0)):
        first = int(np.searchsorted(starts, start, "right")) - 1
        last, offset = max(int(np.searchsorted(starts, stop)), first + 1), int(starts[first])
        cut.append(task(partial(_slice_rows, slice(start - offset, stop - offset)), *blocks[first:last]))
    return cut


def _slice_rows(rows: slice, *blocks: Any) -> Any:
    return take(stack(blocks) if blocks[1:] else blocks[0], rows)


def _as_arguments(X: Any, y: Any, weights: Any) -> FitArguments:
    weights = np.full(X.shape[0], weights) if np.isscalar(weights) else weights
    for name, other in ("y", y), ("sample_weight", weights):
        if other is None:
            continue
        if np.shape(other)[:1] != X.shape[:1]:
            raise ValueError(
                f"A partition has {X.shape[0]} rows of X, but {name} has the shape {np.shape(other)} there. "
                "Take both from one DataFrame, or call compute_chunk_sizes on both arrays."
            )
        # Either the positions or the labels may be right: a sorted index looks like one that was reset.
        if hasattr(X, "iloc") and hasattr(other, "iloc") and not X.index.equals(other.index):
            raise ValueError(
                f"X and {name} have different indexes. {_pairing_remedy(name)} "
                f"Or, to pair them by their index labels, pass {name}.loc[X.index.compute()]."
            )
    return FitArguments(*(each.tocsr() if sparse.issparse(each) else each for each in (X, y, weights)))


def _pairing_remedy(name: str) -> str:
    return (
        "Dask reorders a frame's rows, as from_pandas does when it sorts them by index. "
        f"Make {name} a column of the frame before Dask gets it, and pass that column of the Dask DataFrame."
    )
