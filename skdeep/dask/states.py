"""The training state that travels between the workers in a round, and how the replicas' states are merged."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skdeep._backends import Array
from skdeep._training import State, copy_state


class Checkpoint(NamedTuple):
    #: The state of each member of the ensemble.
    states: list[State]
    #: The mean loss of the round so far.
    loss: float = 0.0
    #: The number of replicas that were averaged into it.
    replicas: int = 1
    #: What the next round adds to each member's weights before it trains.
    lookahead: Sequence[dict[str, Array]] = ()

    def resume(self) -> list[State]:
        """Copies of the states to train, with the lookahead added, since a task must not change its inputs."""
        states = list(map(copy_state, self.states))
        for state, steps in zip(states, self.lookahead, strict=False):
            for name, step in steps.items():
                state["weights"][name] += step
        return states

    def write_to(self, states: Sequence[State]) -> None:
        """Overwrite `states`, and their weights in place, since recorded steps may read those."""
        for old, new in zip(states, map(copy_state, self.states), strict=True):
            for name, weights in old["weights"].items():
                if weights.dtype == np.float32:
                    weights[...], new["weights"][name] = new["weights"][name], weights
            old.update(new)


def reseed(states: Sequence[State], replica: int) -> None:
    """Give a replica random numbers of its own. Doing this twice undoes it."""
    for state in states:
        state["seed"] ^= replica << 32


def merge(*checkpoints: Checkpoint) -> Checkpoint:
    if diverged := [each for each in checkpoints if not math.isfinite(each.loss)]:
        return diverged[0]
    replicas = sum(each.replicas for each in checkpoints)
    shares = [np.float32(each.replicas / replicas) for each in checkpoints]
    members = zip(*(each.states for each in checkpoints), strict=True)
    return Checkpoint([_mean(states, shares) for states in members], replicas=replicas)


def with_momentum(momentum: float, before: Checkpoint, after: Checkpoint) -> Checkpoint:
    """Add Nesterov momentum: the next round starts further along the way that this one went."""
    if not (momentum and math.isfinite(after.loss)):
        return after
    steps = []
    for old, new in zip(before.states, after.states, strict=True):
        start, end = old["weights"], new["weights"]
        steps.append({name: np.subtract(end[name], start[name], dtype=np.float32) * momentum for name in end})
    return after._replace(lookahead=steps)


def _mean(states: Sequence[State], shares: Sequence[np.float32]) -> State:
    """Average only the weights and moments. The mean of Markov chains would be no sample."""
    mean = states[0].copy()
    mean["steps"] = max(state["steps"] for state in states)
    for tag in "weights", "moments":
        mean[tag] = {name: array * shares[0] for name, array in mean[tag].items()}
        for state, share in zip(states[1:], shares[1:], strict=True):
            for name, total in mean[tag].items():
                total += state[tag][name] * share
    return mean
