"""Deep networks as ordinary scikit-learn estimators."""

from skdeep import dask as dask  # not in __all__, where a star import would hide Dask itself
from skdeep import export, plot, search
from skdeep.comparison.result import Comparison
from skdeep.comparison.run import compare
from skdeep.estimators.autoencoder import StackedAutoencoder
from skdeep.estimators.convnet import ConvNetClassifier
from skdeep.estimators.dbn import DBNClassifier, DBNRegressor
from skdeep.estimators.images import ImagePreprocessor
from skdeep.estimators.mlp import DeepMLPClassifier, DeepMLPRegressor
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.rbm import RBMTransformer
from skdeep.export import to_onnx

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvNetClassifier",
    "DBNClassifier",
    "DBNRegressor",
    "DeepMLPClassifier",
    "DeepMLPRegressor",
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
