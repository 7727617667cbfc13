"""What the estimators that train by backpropagation share."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from skdeep._algorithms.backprop import Backprop, Objective
from skdeep._algorithms.blocks import reading
from skdeep._algorithms.convolution import Convolution
from skdeep._algorithms.inference import in_order, outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._backends.arrays import aligned_zeros, trainable
from skdeep._backends.operations import Activation, Array, Backend, Epoch, Optimiser, Parameter, Solver
from skdeep._training.loop import train
from skdeep._training.plan import History, Learner, Plan
from skdeep._training.schedules import epochs
from skdeep._training.state import Member, fixed, learnt, new_progress, random_weights
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.data import Data
from skdeep.estimators.selection.folds import Folds, split
from skdeep.estimators.validation import check_output

ACTIVATIONS = p.one_of(*(activation.name.lower() for activation in Activation))
#: Adam's steps are about as long as its rate, whatever the error, and short ones cannot overflow.
_SAFE_ADAM_RATE = 0.05
Group = Literal["coefs", "intercepts", "embedding"]


class Parameters(NamedTuple):
    """A member's arrays, ready to train or to predict."""

    coefs: list[Parameter]
    intercepts: list[Parameter]
    embedding: list[Parameter]


_GROUPS: tuple[Group, ...] = "coefs", "intercepts", "embedding"


def _of_first_member(group: Group) -> property:
    def get(model: "Network") -> list[Array]:
        model._check_fitted()
        return model.members_[0][group]

    def put(model: "Network", arrays: list[Array]) -> None:
        model.members_[0][group] = list(arrays)

    return property(get, put)


@p.estimator
class Network(MinibatchEstimator):
    """A subclass arranges the weights into layers, and says what they are to learn."""

    hidden_layer_sizes: Any = p.parameter(
        (256, 256), p.WIDTHS, "The width of each hidden layer.", structural=True, kw_only=False
    )
    activation: str = p.parameter("relu", ACTIVATIONS, "The hidden layers' activation.", structural=True)
    solver: str = p.parameter(
        "adam", p.one_of("adam", "sgd"), "Adam, with betas 0.9 and 0.99, or SGD with momentum.", structural=True
    )
    momentum: float = p.parameter(0.9, p.SHARE, "For SGD, the share of each update that carries over into the next.")
    dropout: float = p.parameter(0.0, p.SHARE, "The share of hidden units that each training row drops.")
    early_stopping: bool | str = p.parameter(
        "auto",
        p.BOOLEAN | p.AUTO,
        "Whether fit watches the validation loss, stops when that no longer falls, and restores the best weights. "
        "'auto' does in a classifier or regressor, and in an autoencoder if X_val is given.",
    )
    validation_fraction: float | str = p.parameter(
        "auto",
        p.FRACTION | p.AUTO,
        "The share of rows, or of groups, that a network holds out when there is no X_val. "
        "'auto' falls from 0.2 to 0.02 as the rows grow in number, and is 0.1 in an autoencoder.",
    )
    n_iter_no_change: int = p.parameter(
        40, p.COUNT, "The epochs that early stopping waits for a better validation loss."
    )

    coefs_ = _of_first_member("coefs")
    intercepts_ = _of_first_member("intercepts")

    #: What alpha="auto" is under Adam. SGD's rates are larger, so it takes less.
    _DECAY: ClassVar = 0.0
    #: The updates that max_iter="auto" guarantees to small data.
    _FEWEST_STEPS: ClassVar = 400
    _trained = ("members_",)
    _validation_curve = "validation_scores_", "validation score", -1
    _attributes: ClassVar = {
        "coefs_, intercepts_ : list of ndarray": "Each layer's weights, as inputs by outputs, and its biases.",
        "members_ : list of dict": "Each network's arrays and optimiser. There is one unless the model is an ensemble, "
        "and coefs_ and intercepts_ are the first's.",
        "validation_scores_ : list of float": "The negated validation loss of each epoch that had one.",
    }

    def layer_outputs(self, X: Any) -> list[Array]:
        """Return the output of each hidden layer for X, up to the one that `transform` returns."""
        inputs, dtype = self._inputs(X)
        results = []
        for layer in self._encoder():
            inputs = inputs.through(layer)
            if isinstance(layer, Dense | Convolution):
                inputs = Inputs(check_output(outputs(self._backend(), inputs)))
                results.append(inputs.table.astype(dtype, copy=False))
        return results

    @abstractmethod
    def _arrange(self, parameters: Parameters) -> list[Layer]:
        """All the layers, as they train: the last is linear."""

    @abstractmethod
    def _objective(self, data: Data) -> Objective: ...

    def _rule(self, data: Data) -> Callable[..., Backprop]:
        """The kind of backpropagation."""
        return Backprop

    def _fixed_depth(self) -> int:
        """How many of the lowest layers backpropagation leaves alone."""
        return 0

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        return self._choose_pace(data, self._count_weights(data.inputs.width))

    def _choose_pace(self, data: Data, weights: int) -> dict[str, Any]:
        batch_size = self._given("batch_size", int(np.clip(data.n_rows // 24, 32, 256)))
        return {
            "batch_size": batch_size,
            "learning_rate": 0.006 if self.solver == "adam" else 0.2 * (1 - self.momentum),
            "alpha": self._DECAY if self.solver == "adam" else self._DECAY / 100,
            "max_iter": epochs(data.n_rows, batch_size, weights, usual=80, fewest_steps=self._FEWEST_STEPS),
        }

    def _may_diverge(self) -> bool:
        return self.solver == "sgd" or self.settings_["learning_rate"] > _SAFE_ADAM_RATE

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> None:
        self.members_ = [self._new_member(data.inputs.width, rng) for _ in range(self.settings_.get("n_members", 1))]

    def _new_member(self, n_inputs: int, rng: np.random.Generator) -> Member:
        shapes = list(itertools.pairwise(self._widths(n_inputs)))
        coefs = [random_weights(rng, shape, shape[0] ** -0.5) for shape in shapes]
        return Member(
            **new_progress(rng), coefs=coefs, intercepts=[aligned_zeros(shape[1:]) for shape in shapes], embedding=[]
        )

    def _layers(self, number: int = 0) -> list[Layer]:
        self._check_fitted()
        return self._checked(self._arrange(self._parameters(self.members_[number])))

    def _checked(self, layers: list[Layer]) -> list[Layer]:
        """The engine sees to it that replaced weights fit each other, but not that they still give every output."""
        if layers[-1].width != (width := self._output_width()):
            raise ValueError(f"The last of coefs_ has a shape that gives {layers[-1].width} outputs, not {width}.")
        return layers

    def _output_width(self) -> int:
        return len(self.members_[0]["coefs"][0])

    def _parameters(self, member: Member) -> Parameters:
        return Parameters(*([fixed(array) for array in member[group]] for group in _GROUPS))

    def _stops_early(self, data: Data, incremental: bool) -> bool:
        return not incremental and self._given("early_stopping", data.validation is not None)

    def _folds(self, data: Data, plan: Plan, seed: int) -> Folds | None:
        data = data if data.validation else split(data, None, self._given("validation_fraction", 0.1), seed)
        return Folds([data]) if data.validation else None

    def _fit_weights(self, data: Data, plan: Plan, first: bool, incremental: bool) -> History:
        if self._stops_early(data, incremental) and (folds := self._folds(data, plan, self.members_[0]["seed"])):
            return self._train_validated(data, folds, plan._replace(patience=self.n_iter_no_change), first)
        return super()._fit_weights(data, plan, first, incremental)

    def _train_validated(self, data: Data, folds: Folds, plan: Plan, first: bool) -> History:
        return self._train_each([(self.members_[0], folds.splits[0])], plan, incremental=False)

    def _train(self, data: Data, plan: Plan, incremental: bool) -> History:
        return self._train_each([(member, data) for member in self.members_], plan, incremental)

    def _train_each(self, networks: Sequence[tuple[Member, Data]], plan: Plan, incremental: bool) -> History:
        """Train each network on its own rows. The members come last."""
        learners, (_, data) = [self._learner(*each, len(networks)) for each in networks], networks[-1]
        if data.remote:
            n_scouts = len(networks) - len(self.members_)
            return data.remote.train(self, data, plan, learners[n_scouts:], learners[:n_scouts])
        return train(learners, plan, self._threads())

    def _learner(self, member: Member, data: Data, peers: int) -> Learner:
        optimiser = Optimiser(Solver[self.solver.upper()], self.momentum, self.settings_["alpha"])
        inputs = gated(data.inputs, member)
        training, weights = self._training(member, data, inputs, optimiser)
        backend = self._backend(training=not data.remote, members=peers)  # a cluster's client need not have a GPU
        learn = reading(data.inputs, backend).compile(partial(training.learn, optimiser))

        def run(epoch: Epoch) -> float:
            learn(training.extend(epoch))
            return training.mean_loss(epoch.order)

        layers = [*training.inputs.below[len(inputs.below) :], *training.layers]
        validate = data.validation and self._validator(member, layers, data.validation, backend)
        return Learner(run, data.rows, weights, member, validate)

    def _training(
        self, member: Member, data: Data, inputs: Inputs, optimiser: Optimiser
    ) -> tuple[Backprop, list[Array]]:
        """The learning rule, and the arrays that it changes."""
        for group in _GROUPS:
            member[group][:] = map(trainable, member[group])
        parameters = Parameters(
            *(
                [learnt(array, f"{group} {n}", member, optimiser) for n, array in enumerate(member[group])]
                for group in _GROUPS
            )
        )
        layers, depth = self._checked(self._arrange(parameters)), self._fixed_depth()
        training = self._rule(data)(inputs.through(*layers[:depth]), layers[depth:], self._objective(data), data.rows)
        return training, [parameter.value for group in parameters for parameter in group]

    def _validator(
        self, member: Member, layers: Sequence[Layer], data: Data, backend: Backend
    ) -> Callable[[Event], Array]:
        validation = Backprop(gated(data.inputs, member), layers, self._objective(data), data.rows)
        epoch = in_order(data.rows, max(layer.width for layer in layers))
        measure = reading(data.inputs, backend).compile(validation.measure)

        def validate(cancelled: Event) -> Array:
            measure(epoch._replace(cancelled=cancelled))
            return validation.row_losses(data.rows)

        return validate


def gated(inputs: Inputs, member: Member) -> Inputs:
    return inputs.scaled(member["gates"]) if "gates" in member and member["gates"].min() < 1 else inputs
