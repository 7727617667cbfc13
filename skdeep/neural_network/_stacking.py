"""The deep stacking network."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from skdeep._algorithms import Layer, outputs
from skdeep._algorithms.stacking import Module, Stacking, solve_outputs, to_hidden, to_logits
from skdeep._backends import MISSING, Array, Backend, aligned_zeros
from skdeep._base import Settings, check_output
from skdeep._training import Job, Learner, Parameters, Plan, State, TrainingData, new_state, random_weights
from skdeep._utils import parameters as p, versioned
from skdeep.neural_network._classifier import NetworkClassifier
from skdeep.neural_network._network import Network, dense_arrays
from skdeep.neural_network._trainer import NetworkTrainer, gated_inputs

_PARTS = "hidden", "output", "calibration"
#: The slope of the logit at one half, which is where a calibration starts.
_SLOPE = 4.0
#: The equations for its output weights take half a gigabyte, and seconds.
_WIDEST = 8192


class ModuleStack(Network):
    """A module for each of the hidden sizes, which sees the input and the predictions of those below."""

    @property
    def names(self) -> list[str]:
        return [f"module{n}.{part}" for n in range(len(self.hidden_sizes)) for part in _PARTS]

    @property
    def output_names(self) -> list[str]:
        return self.names[2::3]

    @property
    def n_weights(self) -> int:
        return sum(int(a) * int(b) for a, b in self._shapes)

    def initialise(self, rng: np.random.Generator) -> State:
        if (widest := max(self.hidden_sizes)) > _WIDEST:
            raise ValueError(f"A module can be at most {_WIDEST:,} wide, not {widest:,}. Add modules instead.")
        coefs, weights = list[Array](), dict[str, Array]()
        for hidden, output in zip(self._shapes[::3], self._shapes[1::3], strict=True):
            coefs += random_weights(rng, hidden, hidden[0] ** -0.5), aligned_zeros(output), _SLOPE * np.eye(output[1])
        for name, coef in zip(self.names, coefs, strict=True):
            weights |= dense_arrays(name, coef, aligned_zeros(coef.shape[1:]))
        return new_state(rng, weights)

    def modules(self, parameters: Parameters) -> list[Module]:
        return [
            Module(
                parameters.dense(f"module{n}.hidden", activation, self.dropout),
                parameters.dense(f"module{n}.output"),
                parameters.dense(f"module{n}.calibration"),
                is_first=n == 0,
            )
            for n, activation in enumerate(self.activations)
        ]

    def feature_layers(self, parameters: Parameters) -> list[Layer]:
        return to_hidden(self.modules(parameters))

    def scale_inputs(self, weights: dict[str, Array], factors: Array) -> None:
        for name in self.names[::3]:
            weights[f"{name}.weights"][: len(factors)] *= factors[:, None]

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        n, widths = self.n_outputs, enumerate(self.hidden_sizes)
        return [shape for depth, width in widths for shape in ((self.n_inputs + depth * n, width), (width, n), (n, n))]

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        return to_logits(self.modules(parameters))


class _StackingTrainer(NetworkTrainer):
    """After the last epoch, it solves for the output weights."""

    network: ModuleStack

    def learner(self, job: Job, plan: Plan, backend: Backend) -> Learner:
        learner = super().learner(job, plan, backend)
        if job.data.incremental or job.data.remote:  # a chunk or a sample cannot decide them
            return learner
        problem = self.network.modules(Parameters(job.state)), gated_inputs(job), self.objective_for(job), job.data.rows
        return learner._replace(finish=partial(solve_outputs, plan.hardware.for_inference(), *problem))


@versioned
@p.estimator
class DeepStackingClassifier(NetworkClassifier):
    """A deep stacking network: modules of one hidden layer, each fed the input and the predictions of those below.

    A module's hidden layer learns by gradient descent on the module's own squared error, and `fit` then solves for
    its output weights in closed form. In ``coefs_`` and ``intercepts_`` each module has three layers: the hidden
    one, the output, and a small one that turns its predictions into logits.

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
        (inputs, dtype), stacks = self._inputs(X), (stage._feature_layers() for stage in self._stages())
        return [check_output(outputs(self._backend(), inputs.through(*layers))).astype(dtype) for layers in stacks]

    def _stages(self) -> list[Self]:
        """The model as it would be if the stack ended at each module in turn."""
        stages = [copy.copy(self) for _ in self._network.hidden_sizes]
        for depth, stage in enumerate(stages, 1):
            stage.settings_ = self.settings_ | {"hidden_layer_sizes": self.settings_["hidden_layer_sizes"][:depth]}
        return stages

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        if not p.widths(self.hidden_layer_sizes):
            raise ValueError("hidden_layer_sizes must give the width of at least one module.")
        defaults = super()._resolve_defaults(data)
        defaults["learning_rate"] /= 3
        return defaults | {"corruption": float(np.interp(self._n_inputs, [36, 64], [0, 0.1 * data.unit_range]))}

    def _build_network(self, settings: Settings) -> ModuleStack:
        return ModuleStack(*self._network_arguments(settings))

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        if (data.targets == MISSING).any():  # one Gram matrix serves all the targets
            raise ValueError("DeepStackingClassifier needs every label in y. DeepMLPClassifier takes missing ones.")
        plain = super()._make_trainer(data)
        return _StackingTrainer(plain.network, plain.optimiser, plain.objective, Stacking)
