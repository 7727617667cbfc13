"""Local SGD (Stich, 2019): replicas of a model train on their own shards, and are averaged after each round.

Every task is a pure function of a state and a shard, so Dask can repeat whatever a lost worker held.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.utils import check_random_state

from skdeep._algorithms import Inputs
from skdeep._backends import Array, Backend, Epoch
from skdeep._base import BaseDeepEstimator
from skdeep._training import SCHEDULES, History, Job, Learner, Plan, State, Trainer, TrainingData, loop
from skdeep._training.data import known_mean, known_sums
from skdeep.dask.defaults import default_rounds, replica_batch_size, round_momentum
from skdeep.dask.reading import read_partitions
from skdeep.dask.shards import Shard, deal
from skdeep.dask.states import Checkpoint, merge, reseed, with_momentum
from skdeep.dask.tasks import Replicas, Task, batched, broadcast, compute, constant, persist, task, tree_reduce
from skdeep.neural_network._selection.duplicates import fingerprints

#: A shard is small enough for a worker to spill and fetch at ease.
_SHARD_BYTES = 2**25
#: The mean target of this many identical rows can be learnt by heart without harm.
_COMMON_ROW_COUNT = 10


class _Stage(NamedTuple):
    """All that stays the same while a layer or a network trains."""

    trainer: Trainer
    #: The description of the data, without any rows.
    data: TrainingData
    plan: Plan
    #: The fingerprints of the rows that are kept for validation.
    held_out: Array


class LocalSGD:
    """The `Remote` of a fit: it reads the partitions, and trains on them where they are."""

    def __init__(self, parts: list[Task], replicas: Replicas, rounds_per_epoch: int | str) -> None:
        self._parts, self.replicas, self._rounds_per_epoch = parts, replicas, rounds_per_epoch

    def read(self, model: BaseDeepEstimator, *_: Any) -> TrainingData:
        """Fit the model's encoders, and return a sample of the encoded rows. Call this before training."""
        self._model, self._rows = model, read_partitions(model, self._parts)
        self._seed = check_random_state(model.random_state).randint(2**31)
        self.replicas.keep_at_most(self._rows.sample.n_rows)
        return self._rows.sample._replace(remote=self)

    @cached_property
    def rounds(self) -> int:
        """The number of rounds in an epoch. It is chosen when training begins, since it follows `settings_`."""
        wanted, n_rows = self._rounds_per_epoch, self._rows.sample.n_rows
        if isinstance(wanted, str):
            wanted = default_rounds(self._model.settings_, n_rows, len(self.replicas))
        return min(int(wanted), n_rows // len(self.replicas))

    @cached_property
    def _shards(self) -> list[Sequence[Sequence[Task]]]:
        """The shards of each replica, for each round."""
        sample, share = self._rows.sample, self._rows.sample.n_rows // len(self.replicas)
        row_bytes = Shard(sample.inputs.table, sample.targets, sample.inputs.weights).nbytes / len(sample.rows)
        per_round = min(math.ceil(share * row_bytes / self.rounds / _SHARD_BYTES), share // self.rounds)
        workers = [address for address, _ in self.replicas.assign_workers() for _ in range(self.rounds * per_round)]
        shards = deal(self._rows.shards, self._rows.lengths, workers, self._seed)
        return batched(batched(shards, per_round), self.rounds)

    def train(self, trainer: Trainer, jobs: Sequence[Job], plan: Plan) -> History:
        """Run the epoch loop, validation and the validation copies on the client. Each step of the loop is a round."""
        sample, backend = jobs[-1].data, plan.hardware.for_inference()  # the client need not have a GPU
        states = [job.state for job in jobs if job.data is sample]
        local = [trainer.learner(job, plan, backend) for job in jobs if jobs[0].data.validation]
        copies, members = local[: len(jobs) - len(states)], local[len(jobs) - len(states) :]
        stage, first = persist([constant(self._stage(trainer, sample, plan)), constant(Checkpoint(states))])
        # Successive merges run on different workers, so the loss of one seldom costs more than two rounds.
        recent, done, half = deque([first], maxlen=2), 0.0, 0.5 / (plan.epochs * self.rounds)

        def fetch() -> None:
            compute([recent[-1]])[0].write_to(states)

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
            State(seed=self._seed, steps=0, weights={}, moments={}, chains={}, fixed={}),
            (lambda cancelled: np.mean([each(cancelled) for each in validators], axis=0)) if validators else None,
            lambda plan: plan._replace(batch_size=1, schedule=np.asarray),
        )
        history = loop.run_epochs([learner, *copies], plan)
        if not members:
            fetch()
        return history

    def mean_target(self, encode: Callable[[Array], Array]) -> Array:
        shards = [shard for replica in self._shards for in_round in replica for shard in in_round]
        return known_mean(compute([task(partial(_total_target, encode), shard) for shard in shards]))

    def _stage(self, trainer: Trainer, sample: TrainingData, plan: Plan) -> _Stage:
        no_rows, batch_size = sample.rows[:0], replica_batch_size(plan.batch_size, len(self.replicas))
        inputs = Inputs(None, below=sample.inputs.below)
        data = TrainingData(inputs, no_rows, sample.unit_range, sample.one_hot, no_rows, incremental=True)
        one_pass = Plan(plan.stage, 1, batch_size, plan.learning_rate, plan.schedule, plan.hardware)
        return _Stage(trainer, data, one_pass, _held_out(plan.hardware.for_inference(), sample))

    def _round(
        self, stage: Task, start: Task, number: int, span: tuple[float, float], count: int
    ) -> tuple[Task, float]:
        """Run one round. Return the merged checkpoint, which may not be ready yet, and the mean loss."""
        addresses, threads = zip(*self.replicas.assign_workers(), strict=True)
        states, losses = broadcast(start, addresses), []
        for replica, address in enumerate(addresses):
            bounds = np.linspace(*span, len(shards := self._shards[replica][number]) + 1)
            for index, shard in enumerate(shards):
                work = partial(_train, replica, index, bounds[index : index + 2], threads[replica])
                states[replica] = task(work, stage, states[replica], shard, on=address)
            losses.append(task(attrgetter("loss"), states[replica], on=address))
        mean, host = tree_reduce(merge, states, addresses, count)
        merged = task(partial(with_momentum, round_momentum(len(addresses))), start, mean, on=host)
        merged, *losses = persist([merged, *losses])
        return merged, float(np.mean(compute(losses)))


def _held_out(backend: Backend, sample: TrainingData) -> Array:
    """The validation rows' fingerprints. Workers leave out every row that matches, so a common row is not listed."""
    if not sample.validation:
        return np.zeros(0, np.uint64)
    table, rows = Inputs(sample.inputs.table), sample.validation.rows
    held, kept = (fingerprints(backend, table, each) for each in (rows, sample.rows))
    values, counts = np.unique(kept, return_counts=True)
    return np.setdiff1d(held, values[counts * sample.n_rows >= _COMMON_ROW_COUNT * len(kept)])


def _total_target(encode: Callable[[Array], Array], shard: Shard) -> Array:
    weights = np.ones(shard.table.shape[0]) if shard.weights is None else shard.weights[:, 0].astype(float)
    return known_sums(encode(cast(Array, shard.targets)), weights)


def _train(
    replica: int, number: int, span: Array, threads: int | None, stage: _Stage, start: Checkpoint, shard: Shard
) -> Checkpoint:
    """Train for one pass over a shard, which has that `number` in its round, through a `span` of the schedule."""
    (trainer, data, plan, held_out), rows = stage, np.arange(shard.table.shape[0])
    hardware = plan.hardware._replace(n_threads=plan.hardware.n_threads or threads)
    if len(held_out):
        rows = rows[~np.isin(fingerprints(hardware.for_inference(), Inputs(shard.table), rows), held_out)]
    if not (n := len(rows)):
        return Checkpoint(start.states, start.loss)
    inputs, schedule = data.inputs._replace(table=shard.table, weights=shard.weights), SCHEDULES[str(plan.schedule)]
    data = data._replace(inputs=inputs, rows=rows, targets=shard.targets)
    plan = plan._replace(
        batch_size=math.ceil(n / math.ceil(n / plan.batch_size)),  # or each shard would end in a batch of a few rows
        schedule=lambda done: schedule(span[0] + (span[1] - span[0]) * done),
        hardware=hardware,
    )
    reseed(states := start.resume(), replica)
    try:
        (loss,) = loop.train(trainer, [Job(state, data) for state in states], plan).losses
    except loop.Divergence:  # the loop on the client knows the epoch, and reports it
        return Checkpoint(start.states, math.inf)
    reseed(states, replica)
    return Checkpoint(states, (number * start.loss + loss) / (number + 1))
