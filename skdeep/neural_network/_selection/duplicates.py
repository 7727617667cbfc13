"""Find the rows that repeat each other. On both sides of a split, they would hide overfitting from validation."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.spatial import distance

from skdeep._algorithms import Dense, Inputs, outputs
from skdeep._backends import Array, Backend
from skdeep._training import TrainingData, fixed
from skdeep._training.data import INDEPENDENT
from skdeep._training.probes import evenly_spaced
from skdeep.neural_network._selection.folds import FEWEST_ROWS
from skdeep.preprocessing._matrices import dense

#: Distances are measured along this many random directions, and among this many similar rows.
_DIRECTIONS, _BUCKET_ROWS = 16, 512
#: The gap between a row's near duplicates and all other rows: the least distance ratio, and the significance level.
_GAP, _CHANCE = 1.7, 3e-3
_MOST_NEAR_DUPLICATES = 100
#: A row that has more duplicates than both this number and this share of the table is common, and not grouped.
_MOST_DUPLICATES, _LARGEST_SHARE = 100, 0.05
#: A column with more distinct values is continuous.
_MOST_LEVELS = 32
#: Counts are written out as rows up to these totals: for each row of the table, and in all.
_MOST_FOR_A_ROW, _MOST_WRITTEN_OUT = 100, 100_000


def group_duplicates(backend: Backend, data: TrainingData) -> TrainingData:
    """Give each set of duplicates and near duplicates a group. Rows that are alike by chance stay independent.

    The rows are also brought to one form, so that the model does not depend on how the repeats were written down.
    """
    rows, targets = data.rows, data.targets[data.rows]
    _, first, distinct = np.unique(fingerprints(backend, data.inputs, rows), return_index=True, return_inverse=True)
    groups = np.full(data.inputs.table.shape[0], INDEPENDENT)
    links = _near_duplicates(_coordinates(backend, data, np.sort(rows[first])))
    groups[rows] = connected_components(links, directed=False)[1][first.argsort().argsort()][distinct]
    if len(first) == len(rows) and data.counts is None:
        return data._replace(groups=groups)
    # Duplicates would agree on their targets.
    is_mixed = np.isin(distinct, distinct[(targets != targets[first][distinct]).any(axis=1)])
    is_common = np.bincount(distinct)[distinct] > max(_LARGEST_SHARE * len(rows), _MOST_DUPLICATES)
    groups[rows[is_mixed | is_common | _is_exhaustive(data, rows[first])]] = INDEPENDENT
    return _rewrite(data._replace(groups=groups), np.c_[distinct, targets], is_mixed)


def fingerprints(backend: Backend, inputs: Inputs, rows: Array) -> Array:
    """A number for each row, which only its exact duplicates share."""
    halves = _project(backend, inputs, rows, _random_directions((inputs.width, 4))).view(np.uint64)
    return halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]


def _coordinates(backend: Backend, data: TrainingData, rows: Array) -> Array:
    """The numeric columns, or a projection of them that keeps distances. A shared category makes no duplicate."""
    n_numbers = data.inputs.width - sum(data.one_hot)
    directions = np.zeros((data.inputs.width, np.clip(n_numbers, 1, _DIRECTIONS)), np.float32)
    shape = n_numbers, directions.shape[1]
    directions[:n_numbers] = np.eye(*shape) if n_numbers <= _DIRECTIONS else _random_directions(shape)
    return _project(backend, data.inputs, rows, directions)


def _random_directions(shape: tuple[int, int]) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _project(backend: Backend, inputs: Inputs, rows: Array, directions: Array) -> Array:
    return outputs(backend, inputs.through(Dense(fixed(directions), fixed(np.zeros(directions.shape[1])))), rows)


def _is_exhaustive(data: TrainingData, distinct: Array) -> bool:
    """Whether the table has many of the rows that its columns' values allow, so that new rows will be among them."""
    table = data.inputs.table[evenly_spaced(distinct, 2**20 // data.inputs.width + 100)]
    n_numbers, room = table.shape[1] - sum(data.one_hot), np.log(3 * len(distinct))
    room -= special.entr((table[:, n_numbers:] != 0).sum(axis=0) / table.shape[0]).sum()
    for j in np.flatnonzero((table[:, :n_numbers] != 0).sum(axis=0)):
        counts = np.unique(dense(table[:, [j]]), return_counts=True)[1]
        room -= special.entr(counts / counts.sum()).sum()
        if room < 0 or len(counts) > _MOST_LEVELS:
            return False
    return bool(room >= 0)


def _rewrite(data: TrainingData, values: Array, is_mixed: Array) -> TrainingData:
    """List each distinct row, known by its `values`, a number of times that does not depend on the table's form.

    It keeps its total weight.
    """
    rows = data.rows
    _, first, kind, repeats = np.unique(values, axis=0, return_index=True, return_inverse=True, return_counts=True)
    is_chance = cast(Array, data.groups)[rows[first]] == INDEPENDENT
    if len(first) == len(rows):  # as in a table of counts
        wanted = _written_out(data, is_chance, is_mixed[first], first)
    elif is_chance.all():
        return data
    else:  # an epoch of duplicates would pass over each row many times before it is validated
        wanted = np.ceil(np.where(is_chance, repeats, repeats / np.median(repeats[~is_chance]))).astype(int)
    if (wanted == repeats).all():
        return data
    totals = np.bincount(kind, data.weights)
    weights = np.ones((data.inputs.table.shape[0], 1), np.float32)
    weights[rows[first], 0] = totals / wanted * (wanted.sum() / totals.sum())
    return data._replace(rows=np.sort(np.repeat(rows[first], wanted)), inputs=data.inputs._replace(weights=weights))


def _written_out(data: TrainingData, is_chance: Array, is_mixed: Array, order: Array) -> Array:
    """How many rows each stands for. If equal rows share out a weight that is no count, the lightest is one row."""
    if data.counts is None:
        counts = np.where(is_mixed, data.weights[order] / data.weights[order][is_mixed].min(), 1)
    else:
        counts = np.where(is_chance, data.counts[data.rows[order]], 1)
    room = min(_MOST_FOR_A_ROW * len(counts), _MOST_WRITTEN_OUT)
    return np.ceil(counts * min(1, room / counts.sum())).astype(int)


def _near_duplicates(points: Array) -> sparse.coo_array:
    """Links between points. Each cut into buckets parts a few duplicates, which another cut joins."""
    n, rng, links = len(points), np.random.default_rng(0), [np.zeros((2, 0), int)]
    # Sets of duplicates are many and small. A few large clusters are structure, and new rows will fall in them.
    most = min(int((n / 2) ** 0.5) - 1, _MOST_NEAR_DUPLICATES) if n >= FEWEST_ROWS else 0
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
    """Link each point to the neighbours that are significantly closer to it than the rest."""
    squares = distance.squareform(distance.pdist(points, "sqeuclidean"))
    ranked = np.sort(squares, axis=1)[:, 1:]
    logs, far = np.log(ranked[:, : most + 1] + 1e-30) / 2, len(points) // 4
    # Among random points in d dimensions, neighbour k + 1 is r times as far as neighbour k with a chance of r^(-k d).
    dimension = 2 * np.log(2) / (np.median(np.log((ranked[:, far] + 1e-30) / (ranked[:, far // 2] + 1e-30))) + 1e-9)
    is_gap = np.diff(logs) > np.maximum(np.log(_GAP), -np.log(_CHANCE) / dimension / np.arange(1, most + 1))
    radii = (ranked[:, :most] * is_gap).max(axis=1, keepdims=True)
    return np.array(np.nonzero((squares <= radii) & (squares > 0)))
