"""What travels between the workers in a round, and how several become one."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skdeep._backends.arrays import aligned_empty
from skdeep._backends.operations import Array

#: The arrays under these names are not weights.
_NOT_LEARNT = "moments", "_chains", "_means", "means"


class State(NamedTuple):
    #: A model's `_trained` attributes: weights, moments and counters.
    trained: dict[str, Any]
    #: The mean loss of the round so far.
    loss: float = 0.0
    #: The replicas that it is the mean of.
    replicas: int = 1
    #: What the next round adds to each weight before it trains.
    push: Sequence[Array] = ()

    def resume(self, replica: int) -> dict[str, Any]:
        """A copy to train, since a task must not change its inputs."""
        trained = _map(_own, reseeded(self.trained, replica))
        for weights, push in zip(_weights(trained), self.push, strict=False):
            weights += push
        return trained

    def write_to(self, attributes: dict[str, Any]) -> None:
        """Arrays are overwritten where they lie, since recorded steps may read them."""
        _overwrite(attributes, self.trained)


def reseeded(trained: dict[str, Any], replica: int) -> dict[str, Any]:
    """Each replica has random numbers of its own. Doing this twice undoes it."""
    return _map(lambda name, value: value ^ (replica << 32) if name == "seed" else value, trained)


def merge(*states: State) -> State:
    if diverged := [state for state in states if not math.isfinite(state.loss)]:
        return diverged[0]
    replicas = sum(state.replicas for state in states)
    shares = [np.float32(state.replicas / replicas) for state in states]
    return State(_map(partial(_mean, shares), *(state.trained for state in states)), replicas=replicas)


def with_momentum(momentum: float, before: State, after: State) -> State:
    """Nesterov's: the next round starts further along the way that this one went."""
    if not (momentum and math.isfinite(after.loss)):
        return after
    pairs = zip(_weights(before.trained), _weights(after.trained), strict=True)
    return after._replace(push=[np.subtract(new, old, dtype=np.float32) * momentum for old, new in pairs])


def _mean(shares: Sequence[Any], name: str, *values: Any) -> Any:
    if name == "steps":
        return max(values)
    if name == "_chains" or not isinstance(values[0], np.ndarray):  # the mean of Gibbs chains is no sample
        return values[0]
    total = values[0] * shares[0]
    for value, share in zip(values[1:], shares[1:], strict=True):
        total += value * share
    return total


def _own(name: str, value: Any) -> Any:
    """A copy that kernels can train as it is."""
    if not isinstance(value, np.ndarray):
        return value
    copy = aligned_empty(value.shape[::-1]).T if np.isfortran(value) else aligned_empty(value.shape)
    copy[...] = value
    return copy


def _overwrite(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        old.update({key: _overwrite(old.get(key), value) for key, value in new.items()})
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old[:] = map(_overwrite, old, new)
    elif (
        isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and (old.shape, old.dtype) == (new.shape, new.dtype)
    ):
        old[...] = new
    else:
        return _map(_own, new)
    return old


def _weights(tree: Any) -> Iterator[Array]:
    if isinstance(tree, np.ndarray):
        yield tree
    elif isinstance(tree, dict | list):
        for branch in tree if isinstance(tree, list) else (tree[key] for key in tree if key not in _NOT_LEARNT):
            yield from _weights(branch)


def _map(function: Callable[..., Any], *trees: Any, name: str = "") -> Any:
    """Apply `function` to the name and the leaves at each place in like nests of dicts and lists."""
    if isinstance(trees[0], dict):
        return {key: _map(function, *(tree[key] for tree in trees), name=key) for key in trees[0]}
    if isinstance(trees[0], list):
        return [_map(function, *items, name=name) for items in zip(*trees, strict=True)]
    return function(name, *trees)
