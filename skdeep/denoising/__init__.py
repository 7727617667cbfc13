"""Ensembles of denoising autoencoders, each for one job: filling missing values, and finding outliers."""

from skdeep.denoising._base import BaseDenoiser
from skdeep.denoising._imputer import AutoencoderImputer
from skdeep.denoising._outlier_detector import AutoencoderOutlierDetector

__all__ = ["AutoencoderImputer", "AutoencoderOutlierDetector", "BaseDenoiser"]
