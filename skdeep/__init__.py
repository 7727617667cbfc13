"""Deep networks as ordinary scikit-learn estimators."""

from skdeep import dask as dask, export, plot, search  # in __all__, dask would hide Dask itself from a star import
from skdeep.comparison.result import Comparison
from skdeep.comparison.run import compare
from skdeep.denoising import AutoencoderImputer, AutoencoderOutlierDetector
from skdeep.energy import BoltzmannMachine, HopfieldNetwork, RBMTransformer
from skdeep.export import to_onnx
from skdeep.neural_network import (
    ConvNetClassifier,
    DBNClassifier,
    DBNRegressor,
    DeepMLPClassifier,
    DeepMLPRegressor,
    DeepStackingClassifier,
    StackedAutoencoder,
)
from skdeep.preprocessing import ImagePreprocessor, Preprocessor

__version__ = "0.2.0.dev0"
__all__ = [
    "AutoencoderImputer",
    "AutoencoderOutlierDetector",
    "BoltzmannMachine",
    "Comparison",
    "ConvNetClassifier",
    "DBNClassifier",
    "DBNRegressor",
    "DeepMLPClassifier",
    "DeepMLPRegressor",
    "DeepStackingClassifier",
    "HopfieldNetwork",
    "ImagePreprocessor",
    "Preprocessor",
    "RBMTransformer",
    "StackedAutoencoder",
    "compare",
    "export",
    "plot",
    "search",
    "to_onnx",
]
