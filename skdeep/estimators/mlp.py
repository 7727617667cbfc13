"""The multilayer perceptron."""

from skdeep.estimators import parameters as p
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.storage import public


@public
@p.estimator
class DeepMLPClassifier(Classifier):
    """A multilayer perceptron for binary, multiclass and multilabel targets.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdeep import DeepMLPClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> DeepMLPClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    alpha: float = 0.1
    dropout: float = 0.15
    numeric_embedding: None = p.parameter(None, p.NONE, "Numeric columns go in as they are.")
    n_members: int = p.parameter(1, p.Rule("1", lambda value: value == 1), "The number of networks.")
