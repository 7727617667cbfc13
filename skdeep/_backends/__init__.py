"""The operations that every model is made of, and the hardware that runs them."""

from skdeep._backends.arrays import aligned_empty, aligned_zeros, trainable
from skdeep._backends.operations import (
    EMBEDDING_SIZE,
    WAVES,
    Activation,
    Array,
    Backend,
    Batch,
    Distribution,
    Epilogue,
    Epoch,
    Loss,
    Operations,
    Optimiser,
    Parameter,
    Solver,
    Step,
    Table,
    Window,
)
