"""DistributedEstimator on MNIST, on worker processes of this machine: python benchmarks/cluster.py --help."""

import argparse
import statistics
import time
from contextlib import contextmanager

import dask.array as da
import images
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone

from skdeep import DeepMLPClassifier
from skdeep.dask import DistributedEstimator


@contextmanager
def workers(count):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free port for its HTTP server
    with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
        yield client


def spread(client, array):
    """In eight partitions, which are on the workers before any clock starts."""
    parts = np.array_split(array, 8)
    pairs = zip(client.scatter(parts, hash=False), parts, strict=True)
    return da.concatenate([da.from_delayed(future, part.shape, part.dtype) for future, part in pairs])


def accuracy(model, data, repeats):
    X, y, X_test, y_test = data

    def report(name, fit):
        errors = [
            100 * (1 - fit(clone(model).set_params(random_state=n)).score(X_test, y_test)) for n in range(repeats)
        ]
        print(f"{name}: {statistics.mean(errors):.2f}% error, of {np.round(errors, 2)}", flush=True)

    report("One process", lambda each: each.fit(X, y))
    with workers(4) as client:
        for name, order in (
            ("shuffled", np.random.default_rng(0).permutation(len(y))),
            ("sorted", y.argsort(kind="stable")),
        ):
            lazy = spread(client, X[order]), y[order]
            report(f"4 workers, {name}", lambda each, lazy=lazy: DistributedEstimator(each).fit(*lazy))


def speed(model, data, repeats):
    def seconds(model, X, y):
        clone(model).fit(X[:2000], y[:2000])  # loads the kernels
        times = []
        for _ in range(repeats):
            began = time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - began)
        return statistics.median(times)

    X, y, *_ = data
    times = {"One process, one thread": seconds(clone(model).set_params(n_threads=1), X, y)}
    for count in 1, 2:
        with workers(count) as client:
            times[f"{count} one-thread worker(s)"] = seconds(DistributedEstimator(model), spread(client, X), y)
    for name, each in times.items():
        print(f"{name}: {each:.2f} s; two workers are {each / times['2 one-thread worker(s)']:.2f}x as fast")


def traffic(model, data, repeats):
    """Two fits that differ only in their rounds, so that dealing the rows cancels."""
    with workers(4) as client:
        X, y = spread(client, data[0][:400]), data[1][:400]

        def sent():
            return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

        totals = [sent()]
        for epochs in 2, 22:
            fitted = DistributedEstimator(clone(model).set_params(max_iter=epochs), rounds_per_epoch=1).fit(X, y)
            totals.append(sent())
    weights = sum(array.size for array in fitted.estimator_.coefs_ + fitted.estimator_.intercepts_)
    print(f"{weights:,} weights, so a state with Adam's moments is {12 * weights / 1e6:.1f} MB")
    print(f"4 workers sent {np.diff(totals, 2)[0] / 20 / 1e6:.1f} MB in each round")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, traffic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--layers", type=int, nargs="+", default=[512, 512])
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, help="train on this many only")
    parser.add_argument("--validation", action="store_true", help="score on the last 10,000 training rows")
    options = parser.parse_args()
    X, y, *test = images.load(validation=options.validation)
    model = DeepMLPClassifier(options.layers, n_members=1, max_iter=options.epochs, random_state=0)
    model.set_params(early_stopping=False, label_smoothing=0.03)  # so that only the averaging differs
    parts[options.part](model, (X[: options.rows], y[: options.rows], *test), options.repeats)
