"""Plots of fitted models. They need matplotlib, which is imported when one is drawn."""

from skdeep.plot._curves import training_curves
from skdeep.plot._deconvolution import deconvolution
from skdeep.plot._display import Display
from skdeep.plot._importances import feature_importances
from skdeep.plot._representations import representations
from skdeep.plot._rows import reconstructions, samples
from skdeep.plot._weights import weights

__all__ = [
    "Display",
    "deconvolution",
    "feature_importances",
    "reconstructions",
    "representations",
    "samples",
    "training_curves",
    "weights",
]
