"""Small tools that every layer above the training loop uses."""

from skdeep._utils.onnx_graph import Graph, Tensor
from skdeep._utils.optional import require
from skdeep._utils.persistence import Record, public, versioned
from skdeep._utils.pipelines import steps_of
