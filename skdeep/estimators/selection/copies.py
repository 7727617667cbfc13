"""Find the rows that repeat each other. On both sides of a split, they would hide overfitting from validation."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.spatial import distance

from skdeep.algorithms.inference import outputs
from skdeep.algorithms.inputs import Inputs
from skdeep.algorithms.layers import Dense
from skdeep.backends.operations import Array, Backend
from skdeep.estimators.data import Data
from skdeep.estimators.scaling import dense
from skdeep.training.probes import some
from skdeep.training.splits import INDEPENDENT
from skdeep.training.state import fixed

#: Distances are measured along this many random directions, and among this many similar rows.
_DIRECTIONS, _BUCKET_ROWS = 16, 512
#: A row's near copies are closer to it than any other row: by this factor, and by more than has this chance.
_GAP, _CHANCE = 1.7, 3e-3
#: More rows than these, or than this share of the table, are a cluster that new rows will fall in too.
_MOST_NEAR_COPIES, _LARGEST_SHARE = 100, 0.05
#: A column with more distinct values is continuous.
_MOST_LEVELS = 32
#: Counts are written out as rows up to these totals: for each row of the table, and in all.
_MOST_FOR_A_ROW, _MOST_WRITTEN_OUT = 100, 100_000


def group_copies(backend: Backend, data: Data) -> Data:
    """Give each set of copies and near copies a group. Rows that are alike by chance stay independent.

    The rows are also brought to one form, so that the model does not depend on how the repeats were written down.
    """
    rows, targets = data.rows, data.encoded_targets[data.rows]
    _, first, cell = np.unique(fingerprints(backend, data.inputs, rows), return_index=True, return_inverse=True)
    groups = np.full(data.inputs.table.shape[0], INDEPENDENT)
    is_chance = np.zeros(len(first), bool)
    if has_repeats := len(first) < len(rows) or data.counts is not None:
        # Copies would agree on their targets, and a row that is very common will come again.
        is_chance[cell[(targets != targets[first][cell]).any(axis=1)]] = True
        is_chance |= np.bincount(cell) > max(_LARGEST_SHARE * len(rows), _MOST_NEAR_COPIES)
        is_chance |= _is_exhaustive(data, rows[first])
    links = _near_copies(_coordinates(backend, data, np.sort(rows[first])))
    cluster = connected_components(links, directed=False)[1][first.argsort().argsort()]
    groups[rows] = np.where(is_chance[cell], INDEPENDENT, cluster[cell])
    data = data._replace(groups=groups)
    return _rewrite(data, cell, is_chance[cell]) if has_repeats else data


def fingerprints(backend: Backend, inputs: Inputs, rows: Array) -> Array:
    """A number for each row, which only its exact copies share."""
    halves = _project(backend, inputs, rows, _random_directions((inputs.width, 4))).view(np.uint64)
    return halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]


def _coordinates(backend: Backend, data: Data, rows: Array) -> Array:
    """The numeric columns, or a projection of them that keeps distances. Sharing a category is not being a copy."""
    n_numbers = data.inputs.width - sum(data.one_hot)
    directions = np.zeros((data.inputs.width, np.clip(n_numbers, 1, _DIRECTIONS)), np.float32)
    shape = n_numbers, directions.shape[1]
    directions[:n_numbers] = np.eye(*shape) if n_numbers <= _DIRECTIONS else _random_directions(shape)
    return _project(backend, data.inputs, rows, directions)


def _random_directions(shape: tuple[int, int]) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _project(backend: Backend, inputs: Inputs, rows: Array, directions: Array) -> Array:
    return outputs(backend, inputs.through(Dense(fixed(directions), fixed(np.zeros(directions.shape[1])))), rows)


def _is_exhaustive(data: Data, distinct: Array) -> bool:
    """Whether the table has many of the rows that its columns' values allow, so that new rows will be among them."""
    table, room = data.inputs.table[some(distinct, 2**20 // data.inputs.width + 100)], np.log(3 * len(distinct))
    n_numbers = table.shape[1] - sum(data.one_hot)
    room -= special.entr((table[:, n_numbers:] != 0).sum(axis=0) / table.shape[0]).sum()
    for j in np.flatnonzero((table[:, :n_numbers] != 0).sum(axis=0)):
        counts = np.unique(dense(table[:, [j]]), return_counts=True)[1]
        room -= special.entr(counts / counts.sum()).sum()
        if room < 0 or len(counts) > _MOST_LEVELS:
            return False
    return bool(room >= 0)


def _rewrite(data: Data, cell: Array, is_chance: Array) -> Data:
    """Write counts out as rows, and thin out copies. Each distinct row keeps its total weight."""
    rows, weights = data.rows, data.inputs.weights
    _, first, kind, repeats = np.unique(
        np.c_[cell, data.encoded_targets[rows]], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    wanted, is_chance = repeats.astype(float), is_chance[first]
    if data.counts is not None and len(first) == len(rows):  # a table of counts lists each row once
        counts = data.counts[rows][first]
        wanted = np.where(
            is_chance, counts * min(1, min(_MOST_FOR_A_ROW * len(rows), _MOST_WRITTEN_OUT) / counts.sum()), 1
        )
    elif not is_chance.all():
        wanted[~is_chance] /= np.median(repeats[~is_chance])
    if ((wanted := np.ceil(wanted).astype(int)) == repeats).all():
        return data
    totals = np.bincount(kind, None if weights is None else weights[rows, 0])
    weights = np.ones((data.inputs.table.shape[0], 1), np.float32)
    weights[rows[first], 0] = totals / wanted * (wanted.sum() / totals.sum())
    return data._replace(rows=np.sort(np.repeat(rows[first], wanted)), inputs=data.inputs._replace(weights=weights))


def _near_copies(points: Array) -> sparse.coo_array:
    """Links between points. Each cut into buckets parts a few copies, which another cut joins."""
    n, rng, links = len(points), np.random.default_rng(0), [np.zeros((2, 0), int)]
    most = min(_MOST_NEAR_COPIES, int(_LARGEST_SHARE * n))
    for _ in range(0 if not most else 1 if n <= _BUCKET_ROWS else 3):
        seen = 0
        for bucket in _buckets(points, np.arange(n), rng):
            links.append(bucket[_links(points[bucket], most)])
            seen += len(bucket)
            if seen > 8 * _BUCKET_ROWS and sum(each.shape[1] for each in links) < 0.02 * seen:
                break  # too few to matter
    pairs = np.hstack(links)
    return sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (n, n))


def _buckets(points: Array, members: Array, rng: np.random.Generator) -> Iterator[Array]:
    """The leaves of a random projection tree."""
    if len(members) <= _BUCKET_ROWS:
        yield members
        return
    heights = np.einsum("ij,j->i", points[members], rng.standard_normal(points.shape[1], np.float32))
    for half in np.array_split(members[heights.argpartition(len(members) // 2)], 2):
        yield from _buckets(points, half, rng)


def _links(points: Array, most: int) -> Array:
    """Join each point to the neighbours before the last gap in their distances that chance would not leave."""
    squares = distance.squareform(distance.pdist(points, "sqeuclidean"))
    ranked = np.sort(squares, axis=1)[:, 1:]
    logs, far = np.log(ranked[:, : most + 1] + 1e-30) / 2, len(points) // 4
    # Among random points in d dimensions, neighbour k + 1 is r times as far as neighbour k with a chance of r^(-k d).
    dimension = 2 * np.log(2) / (np.median(np.log((ranked[:, far] + 1e-30) / (ranked[:, far // 2] + 1e-30))) + 1e-9)
    is_gap = np.diff(logs) > np.maximum(np.log(_GAP), -np.log(_CHANCE) / dimension / np.arange(1, most + 1))
    radii = (ranked[:, :most] * is_gap).max(axis=1, keepdims=True)
    return np.array(np.nonzero((squares <= radii) & (squares > 0)))
