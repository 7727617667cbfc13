"""What a stage of training is given, and what it reports."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import NamedTuple, Protocol

from skdeep._backends import Array, Backend, Epoch
from skdeep._backends.hardware import Hardware
from skdeep._training.data import TrainingData
from skdeep._training.state import State


class History(NamedTuple):
    losses: list[float]
    validation_losses: list[float]


class Callback:
    """Follows the stages of a fit. It is called on the fit's own thread, while no weights are changing."""

    def stage_begins(self, plan: Plan) -> None: ...

    def epoch_begins(self) -> None: ...

    def epoch_ends(self, history: History, done: float) -> bool:
        """`done` is the share of the schedule that has passed. Return whether to end the stage."""
        return False

    def stage_ends(self) -> None: ...


class Plan(NamedTuple):
    #: What is being trained, for messages.
    stage: str
    epochs: int
    batch_size: int
    learning_rate: float
    #: One of `SCHEDULES`, or a function like them.
    schedule: str | Callable[[Array], Array]
    hardware: Hardware = Hardware()
    #: Stop after this many epochs without a better validation loss, and keep the best of the averaged weights.
    patience: int | None = None
    #: A later epoch is the better one if its validation loss is within this share of the lowest.
    tolerance: float = 0.0
    #: When the schedule must end, by ``time.monotonic``.
    deadline: float | None = None
    callbacks: Sequence[Callback] = ()
    #: Whether an epoch may be cut into turns, to suit the number of threads.
    takes_turns: bool = True


class Learner(NamedTuple):
    """One model, ready to train."""

    #: Trains on some rows and returns their mean loss.
    run: Callable[[Epoch], float]
    rows: Array
    #: The arrays that `run` changes.
    weights: Sequence[Array]
    state: State
    #: Returns losses whose mean is the validation loss. For early stopping, there is one for each row.
    validate: Callable[[Event], Array] | None = None
    #: The stage's plan as this learner follows it.
    adapt: Callable[[Plan], Plan] = lambda plan: plan
    #: Called after the last epoch.
    finish: Callable[[], None] = lambda: None


class Job(NamedTuple):
    """A model, and the rows that it is to train on."""

    state: State
    data: TrainingData


class Trainer(Protocol):
    """A learning rule with its settings. It holds no state and no rows, so Dask can send it to its workers."""

    def learner(self, job: Job, plan: Plan, backend: Backend) -> Learner:
        """The learner must read the job's table and targets when it runs, since a stream refills them."""
