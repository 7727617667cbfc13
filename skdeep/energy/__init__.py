"""Energy-based models: restricted and general Boltzmann machines, and the Hopfield network."""

from skdeep.energy._boltzmann import BoltzmannMachine
from skdeep.energy._hopfield import HopfieldNetwork
from skdeep.energy._rbm import RBMTransformer

__all__ = ["BoltzmannMachine", "HopfieldNetwork", "RBMTransformer"]
