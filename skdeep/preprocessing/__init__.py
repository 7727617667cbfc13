"""From the user's table and targets to the float32 numbers that a network learns from, and back."""

from skdeep.preprocessing._images import ImagePreprocessor
from skdeep.preprocessing._preprocessor import Preprocessor

__all__ = ["ImagePreprocessor", "Preprocessor"]
