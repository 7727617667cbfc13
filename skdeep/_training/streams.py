"""Keep a small model's learners between the chunks of a stream, since recording a step takes longer than a chunk.

A kept learner trains a state and a table of its own. Each call copies the model's into those, and the result out,
so no array that a model has shown ever changes.
"""

import pickle
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from skdeep._algorithms import Inputs
from skdeep._backends import Backend, is_mostly_zeros
from skdeep._training.data import TrainingData
from skdeep._training.plan import Job, Learner, Plan, Trainer
from skdeep._training.state import TAGS, State, copy_state

#: Copying more values than this takes longer than recording.
_MOST_VALUES = 2**20


class _Kept(NamedTuple):
    #: All that its recording depends on, but for the layout of the state.
    key: bytes
    job: Job
    learner: Learner


_kept: WeakKeyDictionary[object, dict[int, _Kept]] = WeakKeyDictionary()


def make_learner(trainer: Trainer, job: Job, plan: Plan, backend: Backend, number: int) -> Learner:
    """A learner for the job with this `number`: the last chunk's, if that can serve."""
    state, data = job
    if not _is_worth_keeping(job, plan):
        return trainer.learner(job, plan, backend)
    rows = data.inputs.table.shape, is_mostly_zeros(data.inputs.table)
    key = pickle.dumps((trainer, plan.batch_size, plan.hardware, rows, state.get("variation")))
    learners = _kept.setdefault(data.stream, {})
    kept = learners.pop(number, None)  # so that another thread, or a failure, cannot leave it half trained
    if kept and kept.key == key and _layout(kept.job.state) == _layout(state):
        _load(kept.job, job)
    else:
        own = Job(copy_state(state), _copy_rows(data))
        kept = _Kept(key, own, trainer.learner(own, plan, backend))
        state.update(copy_state(own.state))  # a learner may add arrays, such as moments

    def finish() -> None:
        kept.learner.finish()
        _copy_arrays(kept.job.state, state)
        learners[number] = kept

    return kept.learner._replace(state=state, finish=finish)


def _is_worth_keeping(job: Job, plan: Plan) -> bool:
    """A GPU has copies of the tables, a callback looks at the job's own state, and row weights enter a learner."""
    table, weights, below = job.data.inputs
    has_plain_rows = isinstance(table, np.ndarray) and weights is None and not below
    if not (job.data.stream and has_plain_rows and plan.hardware.device == "cpu") or plan.callbacks:
        return False
    return table.size + sum(array.size for tag in TAGS for array in job.state[tag].values()) <= _MOST_VALUES


def _copy_rows(data: TrainingData) -> TrainingData:
    targets = None if data.targets is None else data.targets.copy()
    return data._replace(inputs=Inputs(data.inputs.table.copy()), targets=targets, stream=None)


def _layout(state: State) -> list[Any]:
    return [{name: array.shape for name, array in state[tag].items()} for tag in TAGS]


def _copy_arrays(source: State, target: State) -> None:
    for tag in TAGS:
        for name, array in target[tag].items():
            array[...] = source[tag][name]


def _load(target: Job, source: Job) -> None:
    _copy_arrays(source.state, target.state)
    target.data.inputs.table[...] = source.data.inputs.table
    if target.data.targets is not None:
        target.data.targets[...] = source.data.targets
