"""Deep networks as ordinary scikit-learn estimators."""

from skdeep import dask as dask  # not in __all__, where a star import would hide Dask itself
from skdeep import export, plot, search
from skdeep.comparison.result import Comparison
from skdeep.comparison.run import compare
from skdeep.estimators.autoencoder import StackedAutoencoder
from skdeep.estimators.convnet import ConvNetClassifier
from skdeep.estimators.dbn import DBNClassifier, DBNRegressor
from skdeep.estimators.hopfield import HopfieldNetwork
from skdeep.estimators.images import ImagePreprocessor
from skdeep.estimators.mlp import DeepMLPClassifier, DeepMLPRegressor
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.rbm import RBMTransformer
from skdeep.estimators.stacking import DeepStackingClassifier
from skdeep.estimators.unrestricted import BoltzmannMachine
from skdeep.export import to_onnx

__version__ = "0.1.0"
__all__ = [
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
