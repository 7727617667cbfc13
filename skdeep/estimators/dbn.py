"""The deep belief network."""

from collections.abc import Callable
from functools import partial
from typing import Any

from skdeep._algorithms.backprop import Backprop
from skdeep._algorithms.consistency import Consistency
from skdeep.estimators import parameters as p
from skdeep.estimators.belief import DBN
from skdeep.estimators.data import Data
from skdeep.estimators.regressor import Regressor
from skdeep.estimators.storage import public
from skdeep.estimators.wake_sleep import WakeSleep


@public
@p.estimator
class DBNClassifier(WakeSleep):
    """A deep belief network: a greedy stack of RBMs, then a softmax head and backpropagation through all of it.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import DBNClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> DBNClassifier((128, 64), random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    dropout: float = 0.2
    _SMOOTHING = 0.05
    consistency: float = p.parameter(
        1.0,
        p.NON_NEGATIVE,
        "How much X_unlabeled counts in backpropagation, which teaches the network to classify those rows under "
        "corruption and dropout as it does without. At 0 they serve pre-training alone.",
    )

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        is_consistent = len(data.unlabeled) and self.consistency and self.finetune != "up_down"
        return super()._choose(data, incremental) | {"corruption": 0.15 if is_consistent else 0.0}

    def _rule(self, data: Data) -> Callable[..., Backprop]:
        if not (len(data.unlabeled) and self.consistency):
            return Backprop
        return partial(Consistency, unlabeled=data.unlabeled, cost=self.consistency)


@public
@p.estimator
class DBNRegressor(DBN, Regressor):
    """A deep belief network: a greedy stack of RBMs, then a linear head and backpropagation through all of it.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skdeep import DBNRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> DBNRegressor(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """
