"""The little that is asked of Dask: pure tasks, and a preference for where they run."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

from skdeep._utils import require

#: A ``dask.delayed`` value.
Task: TypeAlias = Any
Item = TypeVar("Item")

#: The most results that one task combines.
FAN_IN = 8


def task(function: Callable[..., Any], *inputs: Task, on: str | None = None) -> Task:
    """Constants are bound into `function`, where Dask does not take them apart. It leaves worker `on` if that dies."""
    dask = require("dask", "dask")
    with dask.annotate(**({"workers": [on], "allow_other_workers": True} if on else {})):
        return dask.delayed(function, pure=False)(*inputs)


def constant(value: Any) -> Task:
    """Unlike scattered data, it can be had again when a worker is lost."""
    return task(partial(_itself, value))


def persist(tasks: Sequence[Task]) -> list[Task]:
    with _quiet_dask() as dask:
        return list(dask.persist(*tasks))


def compute(tasks: Sequence[Task]) -> list[Any]:
    with _quiet_dask() as dask:
        return list(dask.compute(*tasks))


def combine(
    function: Callable[..., Any], tasks: Sequence[Task], on: Sequence[str | None] = (), turn: int = 0
) -> tuple[Task, str | None]:
    """Reduce the results in a tree, and say where it ends. The workers that they are `on` take turns to do that."""
    hosts = [group[turn % len(group)] for group in groups(on or [None] * len(tasks))]
    level = [task(function, *group, on=host) for group, host in zip(groups(tasks), hosts, strict=True)]
    return combine(function, level, hosts, turn) if level[1:] else (level[0], hosts[0])


def relay(value: Task, to: Sequence[str | None]) -> list[Task]:
    """`value` for each worker. Many workers get it through a few, or its holder would have to send it to them all."""
    if len(to) <= FAN_IN:
        return [value] * len(to)
    subgroups = groups(to)
    copies = relay(value, heads := [subgroup[0] for subgroup in subgroups])
    relays = [task(_itself, each, on=head) for each, head in zip(copies, heads, strict=True)]
    return [each for each, subgroup in zip(relays, subgroups, strict=True) for _ in subgroup]


def groups(items: Sequence[Item], size: int = FAN_IN) -> list[Sequence[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


class Replicas:
    """The copies of a model that train side by side, and the worker that each prefers."""

    def __init__(self, count: int | None) -> None:
        self._addresses: list[str | None] = [None] * (count or len(self._workers()))
        if not self._addresses:
            raise ValueError("The cluster has no workers yet. Call client.wait_for_workers, or set n_workers.")

    def __len__(self) -> int:
        return len(self._addresses)

    def keep_at_most(self, count: int) -> None:
        del self._addresses[count:]

    def places(self) -> list[tuple[str | None, int | None]]:
        """Each replica's worker and threads. One whose worker is gone moves to the worker with the fewest."""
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


@contextmanager
def _quiet_dask() -> Iterator[Any]:
    """Dask, with no warning about large graphs: one that holds a model is large on purpose."""
    dask = require("dask", "dask")
    require("distributed", "dask")  # it adds its settings when imported, and they must outlive this block
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        yield dask


def _itself(value: Item) -> Item:
    return value
