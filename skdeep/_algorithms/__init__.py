"""The learning rules, as plain Python that calls the operations of a back end."""

from skdeep._algorithms.backprop import Backprop, Head, Objective
from skdeep._algorithms.blocks import LazyTable, in_blocks, reading
from skdeep._algorithms.inference import BLOCK_CELLS, evaluate, in_order, outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Ensemble, Layer, PeriodicEmbedding, PiecewiseLinear, Scale
from skdeep._algorithms.serving import ServedModel, forget_recordings, serve
