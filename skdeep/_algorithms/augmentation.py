"""Backpropagation on images that are moved a little each time."""

from typing import Any

from skdeep._algorithms.backprop import Backprop
from skdeep._backends import Array, Batch, Operations, Window


class Augmented(Backprop):
    """Each image trains at a random offset within a window and, with `flip`, half of them mirrored."""

    def __init__(self, *network: Any, window: Window, flip: bool) -> None:
        super().__init__(*network)
        self.window, self.flip = window, flip

    def corrupt(self, ops: Operations, x: Batch, out: Array | None = None) -> Batch:
        ops.shift(x, self.window, self.flip, out := ops.buffer(*x.shape))
        return out
