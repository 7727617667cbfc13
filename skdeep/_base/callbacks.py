"""scikit-learn's callbacks. They are experimental, so only this module knows their protocol.

A fit is a task with a subtask for each stage, and a stage has one for each epoch.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sklearn
from sklearn.utils.metadata_routing import get_routing_for_object

from skdeep._training import Callback, History, Plan

#: Gives the fitted attributes of a model that stopped now, or None if it could not predict yet.
type Snapshot = Callable[[Plan, History], dict[str, Any] | None]


@contextmanager
def calling_back(model: Any, given: Any, snapshot: Snapshot) -> Iterator[list[Callback]]:
    """Surrounds a fit of the arguments `given`, within a method that is decorated `with_callbacks`."""
    if not getattr(model, "_skl_callbacks", None):
        yield []
        return
    at_begin, at_end = (_arguments(model, given, f"on_fit_task_{moment}") for moment in ("begin", "end"))
    root = model._init_callback_context(max_subtasks=None).call_on_fit_task_begin(**at_begin)
    yield [_Tasks(root, at_begin, at_end, snapshot)]
    root.call_on_fit_task_end(**at_end, reconstruction_attributes={})


def _arguments(model: Any, given: Any, hook: str) -> dict[str, Any]:
    metadata = {} if given.sample_weight is None else {"sample_weight": given.sample_weight}
    # Callbacks take part in routing, and what none of them requested is an error.
    if sklearn.get_config()["enable_metadata_routing"]:
        requested = get_routing_for_object(model._skl_callbacks).consumes(hook, list(metadata))
        metadata = {name: metadata[name] for name in requested}
    return {"estimator": model, "X": given.X, "y": given.y, "metadata": metadata}


def without_callbacks(model: Any) -> Any:
    """A shallow copy, to send to another process."""
    twin = copy.copy(model)
    twin.__dict__ = {name: value for name, value in vars(twin).items() if "_callback" not in name}
    return twin


class _Tasks(Callback):
    def __init__(self, root: Any, at_begin: dict[str, Any], at_end: dict[str, Any], snapshot: Snapshot) -> None:
        self.root, self.at_begin, self.at_end, self.snapshot = root, at_begin, at_end, snapshot

    def stage_begins(self, plan: Plan) -> None:
        self.plan, self.stage = plan, self.root.subcontext(plan.stage, max_subtasks=plan.epochs)
        self.stage.call_on_fit_task_begin(**self.at_begin)

    def epoch_begins(self) -> None:
        self.epoch = self.stage.subcontext("epoch").call_on_fit_task_begin(**self.at_begin)

    def epoch_ends(self, history: History, done: float) -> bool:
        return self.epoch.call_on_fit_task_end(
            **self.at_end, reconstruction_attributes=lambda: self.snapshot(self.plan, history)
        )

    def stage_ends(self) -> None:
        self.stage.call_on_fit_task_end(**self.at_end)
