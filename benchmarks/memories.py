"""The capacity of HopfieldNetwork, and how near BoltzmannMachine comes to a known distribution.

python benchmarks/memories.py
python benchmarks/memories.py --units 500 2000 8000
"""

import argparse
import itertools
import warnings

import numpy as np

from skdeep import BoltzmannMachine, HopfieldNetwork

LOADS = {"hebbian": [0.1, 0.12, 0.14, 0.15, 0.16, 0.18, 0.2], "projection": [0.2, 0.4, 0.5, 0.6, 0.7]}
PROBES = 100


def recalled(rule, units, load, flipped):
    """The share of random patterns that come back with over 95% of their cells right."""
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (round(load * units), units))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it is overfilled on purpose
        memory, probes = HopfieldNetwork(rule).fit(X), X[:PROBES]
    found = memory.transform(np.where(rng.random(probes.shape) < flipped, -probes, probes))
    return np.mean((found == probes).mean(axis=1) > 0.95)


def distances(counts, n_components, seed):
    """In total variation: from the data to the model, and from the model to 20,000 of its samples."""
    states = np.array(list(itertools.product([0, 1], repeat=4)))
    machine = BoltzmannMachine(n_components, max_iter=500, random_state=seed).fit(states.repeat(counts, axis=0))
    learnt = np.exp(machine.log_likelihood(states))
    drawn = np.bincount((machine.sample(20_000, n_steps=200) @ [8, 4, 2, 1]).astype(int), minlength=16) / 20_000
    return abs(learnt - counts / counts.sum()).sum() / 2, abs(drawn - learnt).sum() / 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--units", type=int, nargs="+", default=[1000])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for units, rule, flipped in itertools.product(args.units, LOADS, [0, 0.1]):
        shares = (f"{load}: {recalled(rule, units, load, flipped):.0%}" for load in LOADS[rule])
        print(f"{units} units, {rule}, {flipped:.0%} flipped. Recalled, by patterns a unit:", ", ".join(shares))
    odd = np.array([state.bit_count() % 2 for state in range(16)])
    targets = {
        "random": np.random.default_rng(0).integers(5, 100, 16),
        "noisy parity": 10 + 80 * odd,
        "parity": 100 * odd,
    }
    for (name, counts), hidden in itertools.product(targets.items(), [0, 16]):
        fit, sampling = np.max([distances(counts, hidden, seed) for seed in range(args.seeds)], axis=0)
        print(f"{name}, {hidden} hidden units, worst seed: data to model {fit:.3f}, model to samples {sampling:.3f}")
