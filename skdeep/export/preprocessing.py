"""Hand a model's inputs to the encoders of its `Preprocessor`, which add their own nodes."""

import numpy as np

from skdeep._backends import Array
from skdeep._utils import Graph, Tensor
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._columns import column_names


def column_types(preprocessor: Preprocessor) -> list[type]:
    """The type in which each column can be fed without loss. An identifier has no categories, and may be any text."""
    types = (
        np.float64 if each.width and each.fits_in(np.float64) else np.str_ for each in preprocessor.encoder_.categories
    )
    return [next(types) if categorical else np.float64 for categorical in preprocessor.is_categorical_]


def encode(graph: Graph, inputs: list[Tensor], preprocessor: Preprocessor) -> str:
    """The float32 matrix that the network reads. The inputs, side by side, are the columns of X."""
    names, blocks = np.array(column_names(preprocessor), object), []
    for encoder, columns, _ in preprocessor.encoder_.parts:
        if encoder.width:
            blocks += encoder.to_onnx(graph, _select(graph, inputs, columns), names[columns].tolist())
    return graph.join(*(graph.cast(block, np.float32) for block in blocks))


def _select(graph: Graph, inputs: list[Tensor], columns: Array) -> list[Tensor]:
    """The part of each input that holds some of these columns."""
    selected, start = [], 0
    for name, dtype, width in inputs:
        own, start = columns[(start <= columns) & (columns < start + (width or 0))] - start, start + (width or 0)
        if len(own):
            selected.append(Tensor(name if len(own) == width else graph.take(name, own), dtype, len(own)))
    return selected
