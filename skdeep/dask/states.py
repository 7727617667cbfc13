"""What travels between the workers in a round, and how several become one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skdeep._backends import Array
from skdeep._training import TAGS, State, copy_state


class Checkpoint(NamedTuple):
    #: One for each member.
    states: list[State]
    #: The mean loss of the round so far.
    loss: float = 0.0
    #: The replicas that it is the mean of.
    replicas: int = 1
    #: What the next round adds to each member's weights before it trains.
    lookahead: Sequence[dict[str, Array]] = ()

    def resume(self) -> list[State]:
        """Copies to train, since a task must not change its inputs."""
        states = list(map(copy_state, self.states))
        for state, steps in zip(states, self.lookahead, strict=False):
            for name, step in steps.items():
                state["weights"][name] += step
        return states

    def write_to(self, states: Sequence[State]) -> None:
        """Weights are overwritten where they lie, since recorded steps may read them."""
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
    """Nesterov's: the next round starts further along the way that this one went."""
    if not (momentum and math.isfinite(after.loss)):
        return after
    pairs = ((old["weights"], new["weights"]) for old, new in zip(before.states, after.states, strict=True))
    steps = [
        {name: np.subtract(new[name], old[name], dtype=np.float32) * momentum for name in new} for old, new in pairs
    ]
    return after._replace(lookahead=steps)


def _mean(states: Sequence[State], shares: Sequence[np.float32]) -> State:
    """Only weights and moments are averaged. The mean of Markov chains would be no sample."""
    mean = states[0].copy()
    mean["steps"] = max(state["steps"] for state in states)
    for tag in TAGS[:2]:
        mean[tag] = {name: array * shares[0] for name, array in mean[tag].items()}
        for state, share in zip(states[1:], shares[1:], strict=True):
            for name, total in mean[tag].items():
                total += state[tag][name] * share
    return mean
