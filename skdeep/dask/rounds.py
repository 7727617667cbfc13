"""Local SGD (Stich, 2019): copies of a model train on their own shards, and are averaged after each round.

Every task is a pure function of a state and a shard, so Dask can repeat whatever a lost worker held.
"""

import copy
import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np

from skdeep._algorithms.inputs import Inputs
from skdeep._backends.operations import Array, Epoch
from skdeep._training.course import Divergence
from skdeep._training.loop import train
from skdeep._training.plan import History, Learner, Plan
from skdeep._training.schedules import SCHEDULES
from skdeep._training.state import Progress
from skdeep.dask.defaults import replica_batch_size, round_momentum
from skdeep.dask.partitions import take
from skdeep.dask.reading import Reading
from skdeep.dask.shards import Shard, deal
from skdeep.dask.states import State, merge, reseeded, with_momentum
from skdeep.dask.tasks import Replicas, Task, combine, compute, constant, groups, persist, relay, task
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.callbacks import without_callbacks
from skdeep.estimators.data import Data
from skdeep.estimators.selection.copies import fingerprints

#: Small enough for a worker to spill and fetch at ease.
_SHARD_BYTES = 2**25
#: The mean target of this many like rows can be learnt by heart without harm.
_COMMON = 10


class _Stage(NamedTuple):
    """All that stays the same while a layer or a network trains."""

    model: MinibatchEstimator
    #: Without rows.
    data: Data
    plan: Plan
    #: The fingerprints of the rows that are kept for validation.
    held_out: Array


class LocalSGD:
    """The `Remote` rows of a fit."""

    def __init__(self, reading: Reading, replicas: Replicas, rounds: int, seed: int) -> None:
        self._replicas, self._seed, sample = replicas, seed, reading.sample
        share = sample.n_rows // len(replicas)
        row_bytes = Shard(sample.inputs.table, sample.targets, sample.inputs.weights).nbytes / len(sample.rows)
        self.rounds = rounds
        legs = min(math.ceil(share * row_bytes / self.rounds / _SHARD_BYTES), share // self.rounds)
        places = [address for address, _ in replicas.places() for _ in range(self.rounds * legs)]
        shards = deal(reading.shards, reading.lengths, places, seed)
        #: By replica, round and leg.
        self._shards = groups(groups(shards, legs), self.rounds)

    def train(
        self,
        model: MinibatchEstimator,
        sample: Data,
        plan: Plan,
        members: Sequence[Learner] = (),
        scouts: Sequence[Learner] = (),
    ) -> History:
        """The usual loop runs here, with a round for each of its steps, and says how far the schedule has come."""
        stage, first = persist([constant(self._stage(model, sample, plan)), constant(State(model._copy_of_weights()))])
        # Successive merges run on different workers, so the loss of one seldom costs more than two rounds.
        recent, done, half = deque([first], maxlen=2), 0.0, 0.5 / (plan.epochs * self.rounds)

        def fetch() -> None:
            compute([recent[-1]])[0].write_to(vars(model))

        def run(epoch: Epoch) -> float:
            nonlocal done
            losses = []
            for count, (number, middle) in enumerate(zip(epoch.order, epoch.rates / plan.learning_rate, strict=True)):
                span = done, (done := min(middle + half, 1.0))
                merged, loss = self._round(stage, recent[-1], number, span, epoch.first_step + count)
                losses.append(loss)
                recent.append(merged)
                if not math.isfinite(loss):
                    break
            if plan.callbacks or members:  # a callback or early stopping will look at the weights
                fetch()
            return float(np.mean(losses))

        validators = [member.validate for member in members if member.validate]
        learner = Learner(
            run,
            np.arange(self.rounds),
            [weights for member in members for weights in member.weights],
            Progress(seed=self._seed, steps=0, moments={}),
            (lambda cancelled: np.mean([each(cancelled) for each in validators], axis=0)) if validators else None,
            lambda plan: plan._replace(batch_size=1, schedule=np.asarray),
        )
        history = train([learner, *scouts], plan)
        if not members:
            fetch()
        return history

    def mean_target(self, encode: Callable[[Array], Array]) -> Array:
        shards = [shard for replica in self._shards for legs in replica for shard in legs]
        totals, weights = zip(*compute([task(partial(_total_target, encode), shard) for shard in shards]), strict=True)
        return np.sum(totals, axis=0) / sum(weights)

    def _stage(self, model: MinibatchEstimator, sample: Data, plan: Plan) -> _Stage:
        shell = without_callbacks(model)
        shell.__dict__.update(dict.fromkeys(model._trained))
        none, batch_size = sample.rows[:0], replica_batch_size(int(model.settings_["batch_size"]), len(self._replicas))
        inputs, targets = Inputs(None, below=sample.inputs.below), take(sample.targets, none)
        data = Data(inputs, none, sample.unit_range, sample.one_hot, none, targets)
        return _Stage(
            shell, data, Plan(plan.stage, 1, batch_size, plan.learning_rate, plan.schedule), _held_out(model, sample)
        )

    def _round(self, stage: Task, start: Task, number: int, span: tuple[float, float], turn: int) -> tuple[Task, float]:
        """The merged state, which may not be ready yet, and the loss."""
        addresses, threads = zip(*self._replicas.places(), strict=True)
        states, losses = relay(start, addresses), []
        for replica, address in enumerate(addresses):
            marks = np.linspace(*span, len(shards := self._shards[replica][number]) + 1)
            for leg, shard in enumerate(shards):
                work = partial(_train, replica, leg, marks[leg : leg + 2], threads[replica])
                states[replica] = task(work, stage, states[replica], shard, on=address)
            losses.append(task(attrgetter("loss"), states[replica], on=address))
        mean, host = combine(merge, states, addresses, turn)
        merged = task(partial(with_momentum, round_momentum(len(addresses))), start, mean, on=host)
        merged, *losses = persist([merged, *losses])
        return merged, float(np.mean(compute(losses)))


def _held_out(model: MinibatchEstimator, sample: Data) -> Array:
    """Workers know a row by its values, and so leave out its copies too. A common row has to stay."""
    if not sample.validation:
        return np.zeros(0, np.uint64)
    table, rows = Inputs(sample.inputs.table), sample.validation.rows
    held, kept = (fingerprints(model._backend(), table, each) for each in (rows, sample.rows))
    values, counts = np.unique(kept, return_counts=True)
    return np.setdiff1d(held, values[counts * sample.n_rows >= _COMMON * len(kept)])


def _total_target(encode: Callable[[Array], Array], shard: Shard) -> tuple[Array, float]:
    weights = np.ones(shard.table.shape[0]) if shard.weights is None else shard.weights[:, 0].astype(float)
    return weights @ encode(cast(Array, shard.targets)), weights.sum()


def _train(
    replica: int, leg: int, span: Array, threads: int | None, stage: _Stage, state: State, shard: Shard
) -> State:
    """One pass over a shard, through a `span` of the schedule."""
    (model, data, plan, held_out), rows = stage, np.arange(shard.table.shape[0])
    model = copy.copy(model)
    model.n_threads = model.n_threads or threads
    model.__dict__.update(state.resume(replica))
    inputs = data.inputs._replace(table=shard.table, weights=shard.weights)
    if len(held_out):
        rows = rows[~np.isin(fingerprints(model._backend(), Inputs(shard.table), rows), held_out)]
    if not (n := len(rows)):
        return State(state.trained, state.loss)
    data = data._replace(inputs=inputs, rows=rows, targets=None if data.targets is None else shard.targets)
    schedule = SCHEDULES[str(plan.schedule)]
    plan = plan._replace(
        batch_size=math.ceil(n / math.ceil(n / plan.batch_size)),  # or each shard would end in a batch of a few rows
        schedule=lambda done: schedule(span[0] + (span[1] - span[0]) * done),
    )
    try:
        (loss,) = model._train(data, plan, True).losses
    except Divergence:  # the loop on the client knows the epoch, and reports it
        return State(state.trained, math.inf)
    trained = reseeded({name: getattr(model, name) for name in model._trained}, replica)
    return State(trained, (leg * state.loss + loss) / (leg + 1))
