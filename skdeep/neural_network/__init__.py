"""The networks that train by backpropagation."""

from skdeep.neural_network._autoencoder import StackedAutoencoder
from skdeep.neural_network._convnet import ConvNetClassifier
from skdeep.neural_network._dbn import DBNClassifier, DBNRegressor
from skdeep.neural_network._mlp import DeepMLPClassifier, DeepMLPRegressor
from skdeep.neural_network._stacking import DeepStackingClassifier

__all__ = [
    "ConvNetClassifier",
    "DBNClassifier",
    "DBNRegressor",
    "DeepMLPClassifier",
    "DeepMLPRegressor",
    "DeepStackingClassifier",
    "StackedAutoencoder",
]
