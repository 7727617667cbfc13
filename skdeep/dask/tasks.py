"""The little that is asked of Dask: pure tasks, and a preference for where they run."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from skdeep._utils import require

#: A ``dask.delayed`` value.
type Task = Any

#: The most results that one task combines.
FAN_IN = 8


def task(function: Callable[..., Any], *inputs: Task, on: str | None = None) -> Task:
    """A call on worker `on`, or any other if that dies. Bind constants into `function`, or Dask takes them apart."""
    dask = require("dask", "dask")
    with dask.annotate(**({"workers": [on], "allow_other_workers": True} if on else {})):
        return dask.delayed(function, pure=False)(*inputs)


def constant(value: Any) -> Task:
    """A task that returns `value`. Unlike scattered data, it can be computed again when a worker is lost."""
    return task(partial(_identity, value))


def persist(tasks: Sequence[Task]) -> list[Task]:
    return _submit("persist", tasks)


def compute(tasks: Sequence[Task]) -> list[Any]:
    return _submit("compute", tasks)


def tree_reduce(
    function: Callable[..., Any], tasks: Sequence[Task], on: Sequence[str | None] = (), offset: int = 0
) -> tuple[Task, str | None]:
    """Reduce the results in a tree, and return its root and the root's worker. `offset` rotates the workers used."""
    hosts = [group[offset % len(group)] for group in batched(on or [None] * len(tasks))]
    level = [task(function, *group, on=host) for group, host in zip(batched(tasks), hosts, strict=True)]
    return tree_reduce(function, level, hosts, offset) if level[1:] else (level[0], hosts[0])


def broadcast(value: Task, to: Sequence[str | None]) -> list[Task]:
    """A task of `value` for each worker. Many get it through a few, or its holder would have to send it to all."""
    if len(to) <= FAN_IN:
        return [value] * len(to)
    subgroups = batched(to)
    copies = broadcast(value, heads := [subgroup[0] for subgroup in subgroups])
    forwarded = [task(_identity, each, on=head) for each, head in zip(copies, heads, strict=True)]
    return [each for each, subgroup in zip(forwarded, subgroups, strict=True) for _ in subgroup]


def batched[Item](items: Sequence[Item], size: int = FAN_IN) -> list[Sequence[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


class Replicas:
    """The replicas of a model, which train side by side, and the worker that each prefers."""

    def __init__(self, count: int | None) -> None:
        self._addresses: list[str | None] = [None] * (count or len(self._workers()))
        if not self._addresses:
            raise ValueError("The cluster has no workers yet. Call client.wait_for_workers, or set n_workers.")

    def __len__(self) -> int:
        return len(self._addresses)

    def keep_at_most(self, count: int) -> None:
        del self._addresses[count:]

    def assign_workers(self) -> list[tuple[str | None, int | None]]:
        """Each replica's worker and threads. A replica whose worker is gone moves to the worker with the fewest."""
        workers, addresses = self._workers() or {None: None}, self._addresses
        for replica, address in enumerate(addresses):
            if address not in workers:
                addresses[replica] = min(workers, key=addresses.count)
        return [(each, (n := workers[each]) and max(1, n // addresses.count(each))) for each in addresses]

    @staticmethod
    def _workers() -> dict[Any, Any]:
        """The threads at each address. With no client, tasks run in this process."""
        with suppress(ValueError):
            return require("distributed", "dask").get_client().nthreads()
        return {None: None}


def _submit(method: str, tasks: Sequence[Task]) -> list[Any]:
    """Persist or compute the tasks, with no warning about large graphs: one that holds a model is large on purpose."""
    dask = require("dask", "dask")
    require("distributed", "dask")  # it adds its settings when imported, and they must outlive this block
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        return list(getattr(dask, method)(*tasks))


def _identity[Item](value: Item) -> Item:
    return value
