"""The operations that every model is made of, and the hardware that runs them."""

from skdeep._backends.arrays import aligned_empty, aligned_zeros, padded_copy, trainable
from skdeep._backends.cpu.recall import flip_units
from skdeep._backends.cpu.recorder import is_mostly_zeros
from skdeep._backends.operations import *  # noqa: F403 (all of it is the contract)
