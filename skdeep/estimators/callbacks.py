"""scikit-learn's callbacks. They came with its release 1.9 and are still changing, so only this module knows them.

A fit is a task with a subtask for each stage, and a stage has one for each epoch.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from skdeep.estimators.data import Given
from skdeep.training.plan import History, Plan, Watcher

if find_spec("sklearn.callback"):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:
    CallbackSupportMixin, with_callbacks = type("CallbackSupportMixin", (), {}), lambda method: method

__all__ = ["CallbackSupportMixin", "calling_back", "with_callbacks", "without_callbacks"]

#: Gives the fitted attributes of a model that stopped now, or None if it could not predict yet.
Snapshot = Callable[[Plan, History], dict[str, Any] | None]


@contextmanager
def calling_back(model: Any, given: Given, snapshot: Snapshot) -> Iterator[list[Watcher]]:
    """Surrounds a fit, within a method that is decorated `with_callbacks`."""
    if not getattr(model, "_skl_callbacks", None):
        yield []
        return
    metadata = {} if given.weights is None else {"sample_weight": given.weights}
    arguments = {"estimator": model, "X": given.X, "y": given.y, "metadata": metadata}
    root = model._init_callback_context(max_subtasks=None).call_on_fit_task_begin(**arguments)
    yield [_Tasks(root, arguments, snapshot)]
    root.call_on_fit_task_end(**arguments, reconstruction_attributes={})


def without_callbacks(model: Any) -> Any:
    """A shallow copy, to send to another process."""
    twin = copy.copy(model)
    twin.__dict__ = {name: value for name, value in vars(twin).items() if "_callback" not in name}
    return twin


class _Tasks:
    def __init__(self, root: Any, arguments: dict[str, Any], snapshot: Snapshot) -> None:
        self.root, self.arguments, self.snapshot = root, arguments, snapshot

    def stage_begins(self, plan: Plan) -> None:
        self.plan, self.stage = plan, self.root.subcontext(plan.stage, max_subtasks=plan.epochs)
        self.stage.call_on_fit_task_begin(**self.arguments)

    def epoch_begins(self) -> None:
        self.epoch = self.stage.subcontext("epoch").call_on_fit_task_begin(**self.arguments)

    def epoch_ends(self, history: History, done: float) -> bool:
        return self.epoch.call_on_fit_task_end(
            **self.arguments, reconstruction_attributes=lambda: self.snapshot(self.plan, history)
        )

    def stage_ends(self) -> None:
        self.stage.call_on_fit_task_end(**self.arguments)
