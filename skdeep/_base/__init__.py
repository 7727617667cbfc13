"""What all the estimators share: the base class, reading the arguments of fit, and callbacks."""

from skdeep._base.callbacks import without_callbacks
from skdeep._base.estimator import BaseDeepEstimator, Settings, weights_attribute
from skdeep._base.reading import FitArguments, Reader, copy_column_attributes
from skdeep._base.validation import as_counts, check_codes, check_output, read_weights
