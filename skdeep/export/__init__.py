"""Export fitted models to ONNX."""

from skdeep.export.converter import register_converters
from skdeep.export.pipeline import to_onnx

__all__ = ["register_converters", "to_onnx"]
