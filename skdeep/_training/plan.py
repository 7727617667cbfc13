"""What a stage of training is given, and what it reports."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import NamedTuple, Protocol

from skdeep._backends.operations import Array, Epoch
from skdeep._training.state import Progress


class History(NamedTuple):
    losses: list[float]
    validation_losses: list[float]


class Callback(Protocol):
    """Follows the stages of a fit. It is called on the fit's own thread, while no weights are changing."""

    def stage_begins(self, plan: "Plan") -> None: ...

    def epoch_begins(self) -> None: ...

    def epoch_ends(self, history: History, done: float) -> bool:
        """`done` is the share of the schedule that has passed. Return whether to end the stage."""

    def stage_ends(self) -> None: ...


class Plan(NamedTuple):
    #: What is being trained, for messages.
    stage: str
    epochs: int
    batch_size: int
    learning_rate: float
    #: One of `SCHEDULES`, or a function like them.
    schedule: str | Callable[[Array], Array]
    #: Stop after this many epochs without a better validation loss, and keep the best of the averaged weights.
    patience: int | None = None
    #: A later epoch is the better one if its validation loss is within this share of the lowest.
    tolerance: float = 0.0
    #: When the schedule must end, by ``time.monotonic``.
    deadline: float | None = None
    callbacks: Sequence[Callback] = ()


class Learner(NamedTuple):
    #: Trains on some rows and returns their mean loss.
    run: Callable[[Epoch], float]
    rows: Array
    #: The arrays that `run` changes.
    weights: Sequence[Array]
    progress: Progress
    #: Returns losses whose mean is the validation loss. For early stopping, there is one for each row.
    validate: Callable[[Event], Array] | None = None
    #: The stage's plan as this learner follows it.
    adapt: Callable[[Plan], Plan] = lambda plan: plan
