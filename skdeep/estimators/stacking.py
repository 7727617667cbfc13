"""The deep stacking network."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from skdeep._algorithms.backprop import Backprop, Objective
from skdeep._algorithms.layers import Layer
from skdeep._algorithms.stacking import Module, Stacking, solve_outputs, to_hidden, to_logits
from skdeep._backends.arrays import aligned_zeros
from skdeep._backends.operations import Array
from skdeep._training.plan import History, Plan
from skdeep._training.state import Member, new_progress, random_weights
from skdeep.estimators import parameters as p
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.data import Data
from skdeep.estimators.network import Parameters, gated
from skdeep.estimators.storage import public

#: The layers of a module, in `coefs_`: hidden, output and calibration.
_LAYERS = 3
#: The slope of the logit at one half, which is where a calibration starts.
_SLOPE = 4.0
#: The equations for its output weights take half a gigabyte, and seconds.
_WIDEST = 8192


@public
@p.estimator
class DeepStackingClassifier(Classifier):
    """A deep stacking network: modules of one hidden layer, each fed the input and the predictions of those below.

    A module's hidden layer learns by gradient descent on the module's own squared error, and `fit` then solves for
    its output weights in closed form. In ``coefs_`` and ``intercepts_`` each module has three layers: the hidden
    one, the output, and a small one that turns its predictions into logits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import DeepStackingClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = DeepStackingClassifier((64, 64, 64), random_state=0).fit(X[::2], y[::2])
    >>> [bool((labels == y[1::2]).mean() > 0.93) for labels in model.staged_predict(X[1::2])]
    [True, True, True]
    """

    hidden_layer_sizes: Any = p.parameter(
        (512, 512, 512, 512),
        p.WIDTHS,
        "The width of each module, from the bottom up, to 8192.",
        structural=True,
        kw_only=False,
    )
    dropout: float = 0.1
    corruption: float | str = p.parameter(
        "auto",
        p.SHARE | p.AUTO,
        "The share of each row's inputs that training zeroes, afresh for each module. "
        "For data in [0, 1], such as pixels, 'auto' rises from 0 at 36 columns to 0.1 at 64. It is otherwise 0.",
    )

    _DECAY = 0.1

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield what `predict` would return if the stack ended at each module in turn."""
        return (stage.predict(X) for stage in self._stages())

    def staged_predict_proba(self, X: Any) -> Iterator[Array | list[Array]]:
        """Yield what `predict_proba` would return if the stack ended at each module in turn."""
        return (stage.predict_proba(X) for stage in self._stages())

    def layer_outputs(self, X: Any) -> list[Array]:
        """Return each module's hidden layer for X. `transform` returns the last."""
        modules = self._fitted_modules()
        return self._through(X, *(to_hidden(modules[: depth + 1]) for depth in range(len(modules))))

    def _stages(self) -> list[Self]:
        stages = [copy.copy(self) for _ in self._fitted_modules()]
        for depth, stage in enumerate(stages, 1):
            stage.members_ = [self.members_[0].copy()]
            stage.coefs_, stage.intercepts_ = self.coefs_[: _LAYERS * depth], self.intercepts_[: _LAYERS * depth]
        return stages

    def _shapes(self, n_inputs: int) -> list[tuple[int, int]]:
        n, widths = self._head_width(), enumerate(self._hidden_widths())
        return [shape for depth, width in widths for shape in ((n_inputs + depth * n, width), (width, n), (n, n))]

    def _count_weights(self, n_inputs: int) -> int:
        return sum(int(a) * int(b) for a, b in self._shapes(n_inputs))

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        if not self._hidden_widths():
            raise ValueError("hidden_layer_sizes must give the width of at least one module.")
        choices = super()._choose(data, incremental)
        choices["learning_rate"] /= 3
        return choices | {"corruption": float(np.interp(data.inputs.width, [36, 64], [0, 0.1 * data.unit_range]))}

    def _new_member(self, n_inputs: int, rng: np.random.Generator) -> Member:
        if (widest := max(self._hidden_widths())) > _WIDEST:
            raise ValueError(f"A module can be at most {_WIDEST:,} wide, not {widest:,}. Add modules instead.")
        shapes, coefs = self._shapes(n_inputs), list[Array]()
        for hidden, output in zip(shapes[::_LAYERS], shapes[1::_LAYERS], strict=True):
            coefs += random_weights(rng, hidden, hidden[0] ** -0.5), aligned_zeros(output), _SLOPE * np.eye(output[1])
        intercepts = [aligned_zeros(shape[1:]) for shape in shapes]
        return Member(**new_progress(rng), coefs=coefs, intercepts=intercepts, embedding=[])

    def _modules(self, parameters: Parameters) -> list[Module]:
        arrays = [each for pair in zip(parameters.coefs, parameters.intercepts, strict=True) for each in pair]
        groups, activation = enumerate(zip(*[iter(arrays)] * 2 * _LAYERS, strict=True)), self._activations()[0]
        return [Module._make([*group, activation, self.dropout, depth == 0, False]) for depth, group in groups]

    def _fitted_modules(self) -> list[Module]:
        self._check_fitted()
        return self._modules(self._parameters(self.members_[0]))

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        return to_logits(self._modules(parameters))

    def _encoder(self) -> list[Layer]:
        return to_hidden(self._fitted_modules())

    def _objective(self, data: Data) -> Objective:
        return super()._objective(data)._replace(corruption=self.settings_["corruption"])

    def _rule(self, data: Data) -> Callable[..., Backprop]:
        return Stacking

    def _heads(self, member: Member) -> Sequence[int]:
        return range(_LAYERS - 1, len(member["coefs"]), _LAYERS)

    def _absorb(self, member: Member, gates: Array) -> None:
        for hidden in member["coefs"][::_LAYERS]:
            hidden[: len(gates)] *= gates[:, None]

    def _train_each(self, networks: Sequence[tuple[Member, Data]], plan: Plan, incremental: bool) -> History:
        history = super()._train_each(networks, plan, incremental)
        for member, data in networks:
            if not (incremental or data.remote):  # a chunk or a sample cannot decide the output weights
                modules = self._modules(self._parameters(member))
                solve_outputs(self._backend(), modules, gated(data.inputs, member), self._objective(data), data.rows)
        return history
