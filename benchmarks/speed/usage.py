"""Everything else that users wait for: predictions, streams, searches, busy machines and large data."""

import copy
import multiprocessing
import pickle
import time
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
from data import load
from recipes import skdeep_model, sklearn_model
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from training import STANDARD

from skdeep import DeepMLPClassifier, to_onnx


def best(function, number=1, repeat=3):
    time.sleep(0.3)  # BLAS threads go on spinning for a while
    function()
    return min(timeit.repeat(function, number=number, repeat=repeat)) / number


def table(*headings):
    print("| " + " | ".join(headings) + " |\n" + "| --- " * len(headings) + "|")


def both(job):
    return [make(job).set_params(random_state=0) for make in (skdeep_model, sklearn_model)]


def serving():
    table("Case", "Method", "100,000 rows: ours, scikit-learn's (ms)", "Lead", "One row (µs)", "Lead")
    for name in "digits", "letter", "mnist", "text", "rbm-digits", "rbm-b100":
        job = STANDARD[name]._replace(epochs=1)
        X, y, *_ = load(job.data)
        models, many, one = [model.fit(X, y) for model in both(job)], X[np.arange(100_000) % len(y)], X[:1]
        for method in ["transform"] if job.kind == "rbm" else ["predict", "predict_proba"]:
            a, b = (best(partial(getattr(model, method), many)) * 1e3 for model in models)
            c, d = (best(partial(getattr(model, method), one), 200) * 1e6 for model in models)
            print(
                f"| {name} | {method} | {a:.0f}, {b:.0f} | {b / a:.1f}x | {c:.0f}, {d:.0f} | {d / c:.1f}x |", flush=True
            )


def ensembles():
    import onnxruntime  # it has no build for Python 3.15

    table("Data", "One row: ours, ONNX Runtime's (µs)", "Lead", "100 rows (ms)", "Lead", "100,000 rows (s)", "Lead")
    for name in "digits", "letter", "friedman":
        X, y, *_ = load(name)
        model = DeepMLPClassifier(max_iter=5, random_state=0).fit(X[:5000], y[:5000, 0] > 0 if y.ndim > 1 else y[:5000])
        session, cells = onnxruntime.InferenceSession(to_onnx(model).SerializeToString()), [name]
        for n, calls, unit in (1, 200, 1e6), (100, 20, 1e3), (100_000, 1, 1):
            rows = X[np.arange(n) % len(X)].astype(float)
            both = partial(model.predict_proba, rows), partial(session.run, None, {session.get_inputs()[0].name: rows})
            ours, theirs = (best(function, calls, repeat=1 if calls == 1 else 5) * unit for function in both)
            cells += [f"{ours:.3g}, {theirs:.3g}", f"{theirs / ours:.1f}x"]
        print("| " + " | ".join(cells) + " |", flush=True)


def text():
    table("Documents", "Accuracy: ours, `LinearSVC`'s", "Time (s)", "Saved size: whole, without the optimiser (MB)")
    X, y, X_test, y_test = load("newsgroups")
    for n in 2000, len(y):
        models = mlp, _ = DeepMLPClassifier(random_state=0), LinearSVC()
        seconds = [f"{best(partial(model.fit, X[:n], y[:n]), repeat=2):.1f}" for model in models]
        scores = [f"{model.score(X_test, y_test):.3f}" for model in models]
        sizes = [f"{len(pickle.dumps(each)) / 1e6:.0f}" for each in (copy.copy(mlp), mlp.drop_optimizer_state())]
        print(f"| {n:,} | " + " | ".join(map(", ".join, (scores, seconds, sizes))) + " |", flush=True)


def streaming():
    table("Case", "Thousands of rows a second", "Share of `fit`'s rate", "Lead over scikit-learn's `partial_fit`")
    for name in "digits", "letter", "mnist", "wide", "rbm-b10", "rbm-b100":
        job = STANDARD[name]
        X, y, *_ = load(job.data)
        chunks, models = [(X[i : i + 256], y[i : i + 256]) for i in range(0, min(len(y), 5120) - 255, 256)], both(job)
        whole = len(y) * job.epochs / best(partial(models[0].fit, X, y), repeat=2)
        models[1].partial_fit(*chunks[0], **({} if job.kind == "rbm" else {"classes": np.unique(y)}))
        ours, theirs = (256 * len(chunks) / best(partial(_stream, model, chunks)) for model in models)
        print(f"| {name} | {ours / 1e3:.0f} | {ours / whole:.2f} | {ours / theirs:.1f}x |", flush=True)


def _stream(model, chunks):
    for chunk in chunks:
        model.partial_fit(*chunk)


def search():
    table("`n_jobs`", "skdeep (s)", "`MLPClassifier` (s)", "Lead")
    X, y, *_ = load("digits")
    sizes = {"hidden_layer_sizes": [(64,), (100,), (128, 128), (256, 64)]}
    for n_jobs in 1, -1:
        ours, theirs = (
            best(
                partial(GridSearchCV(model, {**sizes, rate: [1e-3, 3e-3]}, n_jobs=n_jobs, refit=False).fit, X, y),
                repeat=1,
            )
            for model, rate in zip(both(STANDARD["digits"]), ["learning_rate", "learning_rate_init"], strict=True)
        )
        print(f"| {n_jobs} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x |", flush=True)


_loaded = {}


def _fit(name):
    if name not in _loaded:
        _loaded[name] = load(STANDARD[name].data)[:2]
    skdeep_model(STANDARD[name]).fit(*_loaded[name])


def crowding():
    table("Case", "Four fits in sequence (s)", "At once in threads", "At once in processes")
    with ThreadPoolExecutor(4) as threads, ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as processes:
        for name in "letter", "mnist", "rbm-b10":
            alone, *together = (
                best(lambda run=run, name=name: list(run(_fit, [name] * 4)))
                for run in (map, threads.map, processes.map)
            )
            print(
                f"| {name} | {alone:.2f} | " + " | ".join(f"{seconds / alone:.2f}x" for seconds in together) + " |",
                flush=True,
            )


def scaling():
    rng, job = np.random.default_rng(0), STANDARD["letter"]._replace(hidden=(128, 128), epochs=1)
    X = rng.random((1_000_000, 100), np.float32)
    y = X[:, :4].argmax(axis=1)
    small, large = (best(partial(skdeep_model(job).fit, X[:n], y[:n])) for n in (100_000, 1_000_000))
    print(f"- Ten times the rows take {large / small:.1f}x as long.")

    model, X_few, y_few = skdeep_model(job).set_params(warm_start=True), X[:30_000], y[:30_000]
    seconds = [timeit.timeit(partial(model.fit, X_few, y_few), number=1) for _ in range(205)]
    print(f"- Epochs 200 to 204 take {min(seconds[199:]) / min(seconds[1:6]):.2f}x as long as epochs 2 to 6.")

    for label, rows, preprocessing in (
        ("float32 in [0, 1]", X, "auto"),
        ("float64 that needs scaling", X * np.float64(9), "auto"),
    ):
        tracemalloc.start()
        skdeep_model(job).set_params(preprocessing=preprocessing).fit(rows, y)
        print(f"- On {label}, memory peaks at {tracemalloc.get_traced_memory()[1] / X.nbytes:.2f} float32 copies of X.")
        tracemalloc.stop()
