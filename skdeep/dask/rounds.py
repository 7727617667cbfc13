"""Local SGD (Stich, 2019): copies of a model train on their own shards, and are averaged after each round.

Every task is a pure function of a state and a shard, so Dask can repeat whatever a lost worker held.
"""

import copy
import math
from collections import deque
from functools import partial as bind
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from skdeep.algorithms.inputs import Inputs
from skdeep.backends.operations import Array, Epoch
from skdeep.dask.pace import lane_batch_size, round_momentum
from skdeep.dask.partitions import take
from skdeep.dask.reading import Reading
from skdeep.dask.shards import Shard, deal
from skdeep.dask.states import State, merge, reseeded, with_momentum
from skdeep.dask.tasks import Lanes, Task, combine, compute, constant, groups, persist, relay, task
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.callbacks import without_callbacks
from skdeep.estimators.data import Data
from skdeep.training.course import Divergence
from skdeep.training.loop import train
from skdeep.training.plan import History, Learner, Plan
from skdeep.training.schedules import SCHEDULES
from skdeep.training.state import Progress

#: Small enough for a worker to spill and fetch at ease.
_SHARD_BYTES = 2**25


class _Stage(NamedTuple):
    """All that stays the same while a layer or a network trains."""

    model: MinibatchEstimator
    #: Without rows.
    data: Data
    plan: Plan


class LocalSGD:
    """The `Remote` rows of a fit."""

    def __init__(self, reading: Reading, lanes: Lanes, rounds: int, seed: int) -> None:
        self._lanes, self._seed, sample = lanes, seed, reading.sample
        share = sample.n_rows // len(lanes)
        row_bytes = Shard(sample.inputs.table, sample.targets, sample.inputs.weights).nbytes / len(sample.rows)
        self.rounds = rounds
        legs = min(math.ceil(share * row_bytes / self.rounds / _SHARD_BYTES), share // self.rounds)
        places = [address for address, _ in lanes.places() for _ in range(self.rounds * legs)]
        shards = deal(reading.shards, reading.lengths, places, seed)
        #: By lane, round and leg.
        self._shards = groups(groups(shards, legs), self.rounds)

    def train(self, model: MinibatchEstimator, sample: Data, plan: Plan) -> History:
        """The usual loop runs here, with a round for each of its steps, and says how far the schedule has come."""
        stage, first = persist([constant(self._stage(model, sample, plan)), constant(State(model._copy_of_weights()))])
        # Successive merges run on different workers, so the loss of one seldom costs more than two rounds.
        recent, done, half = deque([first], maxlen=2), 0.0, 0.5 / (plan.epochs * self.rounds)

        def fetch() -> None:
            model.__dict__.update(compute([recent[-1]])[0].final())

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
            if plan.watchers:  # a callback may look at the weights
                fetch()
            return float(np.mean(losses))

        learner = Learner(run, np.arange(self.rounds), [], Progress(seed=self._seed, steps=0, moments={}))
        history = train([learner], plan._replace(batch_size=1, schedule=np.asarray))
        fetch()
        return history

    def _stage(self, model: MinibatchEstimator, sample: Data, plan: Plan) -> _Stage:
        shell = without_callbacks(model)
        shell.__dict__.update(dict.fromkeys(model._trained))
        none, batch_size = sample.rows[:0], lane_batch_size(int(model.settings_["batch_size"]), len(self._lanes))
        inputs, targets = Inputs(None, below=sample.inputs.below), take(sample.targets, none)
        data = Data(inputs, none, sample.unit_range, sample.one_hot, none, targets)
        return _Stage(shell, data, Plan(plan.stage, 1, batch_size, plan.learning_rate, plan.schedule))

    def _round(self, stage: Task, start: Task, number: int, span: tuple[float, float], turn: int) -> tuple[Task, float]:
        """The merged state, which may not be ready yet, and the loss."""
        addresses, threads = zip(*self._lanes.places(), strict=True)
        states, losses = relay(start, addresses), []
        for lane, address in enumerate(addresses):
            marks = np.linspace(*span, len(shards := self._shards[lane][number]) + 1)
            for leg, shard in enumerate(shards):
                work = bind(_train, lane, leg, marks[leg : leg + 2], threads[lane])
                states[lane] = task(work, stage, states[lane], shard, on=address)
            losses.append(task(attrgetter("loss"), states[lane], on=address))
        mean, host = combine(merge, states, addresses, turn)
        merged = task(bind(with_momentum, round_momentum(len(addresses))), start, mean, on=host)
        merged, *losses = persist([merged, *losses])
        return merged, float(np.mean(compute(losses)))


def _train(lane: int, leg: int, span: Array, threads: int | None, stage: _Stage, state: State, shard: Shard) -> State:
    """One pass over a shard, through a `span` of the schedule."""
    (model, data, plan), n = stage, shard.table.shape[0]
    model = copy.copy(model)
    model.n_threads = model.n_threads or threads
    model.__dict__.update(state.resume(lane))
    inputs = data.inputs._replace(table=shard.table, weights=shard.weights)
    data = data._replace(inputs=inputs, rows=np.arange(n), targets=None if data.targets is None else shard.targets)
    schedule = SCHEDULES[str(plan.schedule)]
    plan = plan._replace(
        batch_size=math.ceil(n / math.ceil(n / plan.batch_size)),  # or each shard would end in a batch of a few rows
        schedule=lambda done: schedule(span[0] + (span[1] - span[0]) * done),
    )
    try:
        (loss,) = model._train(data, plan, True).losses
    except Divergence:  # the loop on the client knows the epoch, and reports it
        return State(state.trained, math.inf)
    trained = reseeded({name: getattr(model, name) for name in model._trained}, lane)
    return State(trained, (leg * state.loss + loss) / (leg + 1))
