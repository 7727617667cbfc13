"""Where a layer's gradients go: straight into the optimiser, or into buffers that add them up."""

from typing import Any, Protocol

from skdeep._algorithms.arithmetic import add, ones
from skdeep._backends import Array, Batch, Operations, Optimiser, Parameter


class GradientSink(Protocol):
    """Takes the gradients of one batch. `decay` and `rate_scale` say how an optimiser should treat the parameter."""

    @property
    def deferred(self) -> Accumulator:
        """Holds gradients back until their parameter's next `add_product`, as tied weights need."""

    def add_product(
        self, ops: Operations, parameter: Parameter, x: Batch, d: Array, decay: bool = True, rate_scale: float = 1.0
    ) -> None:
        """Take the gradient ``x.T @ d``."""

    def add_matrix(self, ops: Operations, parameter: Parameter, gradient: Array, decay: bool = True) -> None:
        """Take a gradient that is computed already."""


def add_bias_gradient(ops: Operations, sink: GradientSink, bias: Parameter, d: Array, rate_scale: float = 1.0) -> None:
    """The gradient of a parameter that is one row: the sum of the rows of `d`. It has no weight decay."""
    sink.add_product(ops, bias, ones(ops, len(d)), d, False, rate_scale)


class Accumulator:
    """Adds up each parameter's gradients in a buffer."""

    def __init__(self) -> None:
        self.deferred, self._totals = self, dict[int, Array]()

    def total(self, parameter: Parameter) -> Array | None:
        return self._totals.get(id(parameter.value))

    def add_product(
        self, ops: Operations, parameter: Parameter, x: Batch, d: Array, decay: bool = True, rate_scale: float = 1.0
    ) -> None:
        is_started = self.total(parameter) is not None
        ops.gradient(x, d, self._totals.setdefault(id(parameter.value), ops.buffer(*parameter.value.shape)), is_started)

    def add_matrix(self, ops: Operations, parameter: Parameter, gradient: Array, decay: bool = True) -> None:
        total = self.total(parameter)
        self._totals[id(parameter.value)] = gradient if total is None else add(ops, total, gradient)


class Discarder:
    """For a backward pass that wants only the error signal."""

    def __init__(self) -> None:
        self.deferred = Accumulator()

    def add_product(self, *_: Any, **__: Any) -> None: ...

    def add_matrix(self, *_: Any, **__: Any) -> None: ...


class Updater:
    """Updates each parameter as its gradient is computed, so that a large gradient is never stored."""

    def __init__(self, optimiser: Optimiser) -> None:
        self.optimiser, self.deferred = optimiser, Accumulator()

    def add_product(
        self, ops: Operations, parameter: Parameter, x: Batch, d: Array, decay: bool = True, rate_scale: float = 1.0
    ) -> None:
        ops.learn(x, d, parameter, self._adjusted(decay, rate_scale), plus=self.deferred.total(parameter))

    def add_matrix(self, ops: Operations, parameter: Parameter, gradient: Array, decay: bool = True) -> None:
        ops.update(gradient, parameter, self._adjusted(decay, 1.0))

    def _adjusted(self, decay: bool, rate_scale: float) -> Optimiser:
        optimiser = self.optimiser
        return optimiser._replace(decay=optimiser.decay * decay, rate_scale=optimiser.rate_scale * rate_scale)
