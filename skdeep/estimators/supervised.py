"""A network of hidden layers under a linear head, fitted to targets."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from skdeep.algorithms.layers import Dense, Layer
from skdeep.backends.operations import Activation, Array
from skdeep.estimators import parameters as p
from skdeep.estimators.data import Given
from skdeep.estimators.labels import as_targets
from skdeep.estimators.network import Network, Parameters


@p.estimator
class Supervised(Network):
    """A subclass encodes the targets, and decodes the head's outputs."""

    #: The parameters and attributes that say what the encoded targets mean.
    _about_targets: ClassVar[tuple[str, ...]]
    __metadata_request__fit = {"groups": True, "X_val": True, "y_val": True, "sample_weight_val": True}  # noqa: RUF012

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the network.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows to learn from.

        y : array of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        sample_weight : array of shape (n_samples,), default=None
            How much each row counts. Only the proportions matter.

        groups : array of shape (n_samples,), default=None
            Rows of one group stay on one side of any inner validation split.

        X_val, y_val, sample_weight_val : default=None
            A validation set, which replaces the inner split.

        Returns
        -------
        self
        """
        return self._fit(Given(X, y, sample_weight), Given(X_val, y_val, sample_weight_val), groups)

    @abstractmethod
    def _head_width(self) -> int: ...

    def _read_y(self, y: Any, n: int) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = as_targets(y)
        if len(y) != n:
            raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n}, y has {len(y)}.")
        return y

    def _head_outputs(self, X: Any) -> list[Array]:
        """The last layer of each member."""
        self._check_fitted()
        return self._through(X, *map(self._layers, range(len(self.members_))))

    def _output_width(self) -> int:
        return self._head_width()

    def _hidden_widths(self) -> tuple[int, ...]:
        return p.widths(self._given("hidden_layer_sizes", None))

    def _widths(self, n_inputs: int) -> list[int]:
        return [n_inputs, *self._hidden_widths(), self._head_width()]

    def _activations(self) -> list[Activation]:
        """One for each hidden layer."""
        names, depth = self.settings_["activation"], len(self.settings_["hidden_layer_sizes"])
        return [Activation[name.upper()] for name in ([names] * depth if isinstance(names, str) else names)]

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        *hidden, head = zip(parameters.coefs, parameters.intercepts, strict=True)
        layers = zip(hidden, self._activations(), strict=True)
        return [*(Dense(*pair, activation, self.dropout) for pair, activation in layers), Dense(*head)]

    def _encoder(self) -> list[Layer]:
        return self._layers()[:-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
