"""A small, briefly trained network. What it leaves of the targets shows which crosses a larger one needs."""

import numpy as np

from skdeep._algorithms import Head, Inputs, Objective, outputs
from skdeep._backends import Array, Loss, Optimiser, Solver, Table
from skdeep._backends.hardware import Hardware
from skdeep._training import Job, Parameters, Plan, TrainingData, train
from skdeep.neural_network._embedding import EmbeddedNetwork, Embedding
from skdeep.neural_network._trainer import NetworkTrainer

#: Enough updates to learn smooth interactions, in too few epochs to learn the rows by heart.
_EPOCHS, _BATCHES = 8, 80


def pilot_residuals(hardware: Hardware, table: Table, n_numbers: int, responses: Array) -> Array:
    """The first `n_numbers` columns of the encoded `table` are numeric."""
    rows, centred = np.arange(table.shape[0]), responses - responses.mean(axis=0)
    targets = np.ascontiguousarray(centred / (centred.std() or 1), np.float32)
    network = EmbeddedNetwork(table.shape[1], (64, 64), targets.shape[1], "silu", 0.0, n_numbers)
    state = network.initialise_embedded(np.random.default_rng(0), Embedding(frequency=0.2), np.zeros((0, n_numbers)))
    trainer = NetworkTrainer(network, Optimiser(Solver.ADAM, decay=0.1), Objective([Head(Loss.SQUARED)]))
    data = TrainingData(Inputs(table), rows, False, [], rows[:0], targets)
    train(trainer, [Job(state, data)], Plan("The pilot", _EPOCHS, len(rows) // _BATCHES, 0.005, "cosine", hardware))
    return targets - outputs(hardware.for_inference(), data.inputs.through(*network.layers(Parameters(state))))
