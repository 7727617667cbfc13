"""Time the reading and encoding of a mixed frame, and the prediction of one row. It needs catboost and skrub.

python benchmarks/columns.py [--rows 1000000] [--no-peers]
"""

import argparse
import time
import timeit
import warnings

import numpy as np
import pandas as pd
import skrub
from business import catboost_pipeline

from skdeep import DeepMLPRegressor
from skdeep._base import FitArguments
from skdeep._base.reading import read_in_memory


def mixed_frame(n_rows, n_shops, text):
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(2000)], object)
    moments = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")
    columns = {f"number{j}": rng.normal(size=n_rows) for j in range(5)} | {
        "ordered": moments,
        "sent": moments.strftime("%Y-%m-%d %H:%M:%S"),
        "colour": rng.choice(["red", "green", "blue"], n_rows),
        "shop": [f"s{n}" for n in rng.integers(n_shops, size=n_rows)],
    }
    if text:
        columns["title"] = list(map(" ".join, rng.choice(words, (n_rows, 4))))
    return pd.DataFrame(columns), columns["number0"] + rng.normal(size=n_rows)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def encode(X, y):
    """All that a fit does before it trains."""
    return read_in_memory(DeepMLPRegressor(), FitArguments(X, y), first=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    n = args.rows
    encode(*mixed_frame(2000, 500, True))  # compiles
    for rows, shops, text in (
        (n // 10, n // 100, False),
        (n, n // 100, False),
        (n, n // 10, False),
        (n, 30, False),
        (n // 10, 30, True),
        (n, 30, True),
    ):
        X, y = mixed_frame(rows, shops, text)
        peer = "" if args.no_peers else f", TableVectorizer {seconds(skrub.TableVectorizer().fit_transform, X):.1f} s"
        print(f"{rows:,} rows, {shops:,} shops, {text=}: skdeep {seconds(encode, X, y):.1f} s{peer}", flush=True)
    for text in False, True:
        X, y = mixed_frame(2000, 500, text)
        X = X.drop(columns="sent")
        for name, model in ("skdeep", DeepMLPRegressor(max_iter=2)), ("CatBoost", catboost_pipeline("Regressor", X)):
            call = timeit.Timer("model.predict(row)", globals={"model": model.fit(X, y), "row": X[:1]})
            print(f"one row, {text=}: {name} {min(call.repeat(5, 20)) * 50:.2f} ms")
