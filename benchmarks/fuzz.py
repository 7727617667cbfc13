"""Random fits of every estimator, with random parameters, on every kind of input.

    python benchmarks/fuzz.py              # seeds 0 to 4999
    python benchmarks/fuzz.py 1200 1300    # a range; a single seed shows its case and its traceback

A seed fails by a crash, a hang, a leak of threads or memory, a warning, an output that is not finite, a refusal that
changes the model, or any error but a ValueError that skdeep or scikit-learn raises on purpose. The refusals are
counted at the end, to be read.
"""

import _thread
import argparse
import calendar
import contextlib
import faulthandler
import gc
import inspect
import io
import pickle
import random
import re
import sys
import tempfile
import time
import traceback
import tracemalloc
import warnings
import weakref
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

import skdeep
from skdeep._utils.parameters import declarations

ESTIMATORS = [kind for kind in map(vars(skdeep).get, skdeep.__all__) if hasattr(kind, "fit") and declarations(kind)]
#: Long enough to compile every kernel on a busy machine.
HANG_SECONDS = 300

#: A parameter takes whichever of these its rule accepts, and the words that the rule names.
ANY = [
    None,
    True,
    False,
    0,
    1,
    2,
    3,
    np.uint8(200),
    0.0,
    1e-9,
    0.01,
    np.float32(0.3),
    0.5,
    0.9,
    0.999,
    7.5,
    (2,),
    (3, 2),
]
#: These decide how long a fit takes, so they are always set.
SMALL = {
    "max_iter": [1, 2, np.int8(3)],
    "pretrain_iter": [0, 1, 1, 2],
    "hidden_layer_sizes": [(), 1, 5, (7,), (17, 3), [33, 40], (4, 1, 4), np.array([65, 9])],
    "n_components": [1, 2, 3, 8, 17, np.int8(70)],
    "n_filters": [1, (3,), (4, 17)],
}
SPECIAL = {
    "batch_size": [1, 2, 7, np.int8(32), 10**12],
    "n_threads": [1, 2, np.int8(8)],
    "n_members": [1, 2, np.int8(3)],
    "k": [1, np.int8(3)],
    "learning_rate": [1e-9, 1e-3, 0.05, 1, 1e4],
    "kernel_size": [1, 2, 3, 5],
    "image_shape": ["auto"],
    "pool_size": [1, 2, 3, 100],
    "device": ["cpu"],
    "max_time": [1e-9, 0.01, 1e9],
    "categorical_features": [None, [], [0], [0]],
    "column_types": [None, None, {0: "category"}, {0: "text"}, {0: "ignore"}],
    "class_weight": ["balanced", {}, {0: 5.0}],
}
#: Only with one of these may a first fit diverge.
RISKY = "learning_rate|preprocessing|solver|dropout|Frozen"
#: The kinds of column for an estimator that refuses most others.
DIETS = {"HopfieldNetwork": ["binary", "rare"], "BoltzmannMachine": ["binary", "rare", "unit"]}
#: Every public method that takes rows, or nothing.
METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "layer_outputs"]
METHODS += ["score_samples", "reconstruction_error", "free_energy", "log_likelihood", "energy"]
METHODS += ["gibbs", "impute", "sample", "draw"]
ARGUMENTS = {
    "n_steps": [1, 2, np.int8(9)],
    "n_chains": [1, np.int8(3)],
    "n_samples": [1, np.int8(5)],
    "smooth": [False, True],
    "method": ["forward", "reverse"],
}

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "unit": lambda rng, n: rng.random(n),
    "binary": lambda rng, n: rng.integers(2, size=n) * 1.0,
    "rare": lambda rng, n: (rng.random(n) < 0.03) * 1.0,
    "pixels": lambda rng, n: rng.integers(256, size=n) * (rng.random(n) < 0.4) * 1.0,
    "constant": lambda rng, n: np.full(n, rng.choice([0, 1, -7.0])),
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "extreme": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.choice([-300, -40, -12, 12, 40, 300]),
}
#: Each turns a number from 0 to 999 into a cell of some kind.
SPELLINGS = [
    lambda n: pd.Timestamp("2020") + pd.Timedelta(hours=37 * n),
    lambda n: f"{pd.Timestamp('2020') + pd.Timedelta(days=n):%d %b %Y}",
    lambda n: pd.Timedelta(minutes=n),
    lambda n: f"${n * 7.5:,.2f}",
    lambda n: f"s{n % 60}",
    lambda n: " ".join(calendar.month_name[int(digit) + 1] for digit in str(n)),
]


def with_spelt_column(spell, X):
    return pd.DataFrame(X).add_prefix("c").assign(c0=[None if np.isnan(x) else spell(hash(x) % 1000) for x in X[:, 0]])


FORMS = [
    *[np.asarray, np.asfortranarray, np.ndarray.tolist, np.ma.masked_invalid, pd.DataFrame],
    lambda X: pl.DataFrame(X, orient="row"),
    *[sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array],
    lambda X: X.clip(-1e38, 1e38).astype("f4"),
    lambda X: X.clip(-6e4, 6e4).astype("f2"),
    lambda X: X.astype(object),
    lambda X: X[::-1, ::-1],
    lambda X: X > 0.5,
    lambda X: sparse.csr_array(X > 0.5),
    lambda X: np.nan_to_num(X).clip(-128, 127).astype("i1"),
    lambda X: sparse.csr_array(np.nan_to_num(X).clip(0, 255).astype("u1")),
    lambda X: pd.DataFrame(X).astype("Float64"),
    lambda X: pd.DataFrame(X).add_prefix("c").assign(c0=words(X[:, 0])),
    lambda X: pd.DataFrame(X).add_prefix("c").assign(c0=pd.Categorical(words(X[:, 0]))),
    lambda X: pl.DataFrame(X, orient="row").with_columns(word=pl.Series(words(X[:, 0]), dtype=pl.String)),
    lambda X: np.array([words(column) for column in X.T[:5]], object).T,
    *[partial(with_spelt_column, spell) for spell in SPELLINGS],
]


def words(column):
    return [None if np.isnan(cell) else "abcde"[hash(cell) % 5] for cell in column]


def accepts(kind, name, value):
    return name in declarations(kind) and declarations(kind)[name].rule.accepts(value)


class Case:
    """One model's life: a fit, more training, and every output after each."""

    def __init__(self, seed, folder):
        self.pick, self.rng = random.Random(seed).choice, np.random.default_rng(seed)
        pick = self.pick
        self.kind, self.folder, self.refusals, self.log = ESTIMATORS[seed % len(ESTIMATORS)], folder, [], []
        kinds = pick([list(COLUMNS), ["unit", "binary", "rare"], [pick(list(COLUMNS))]])
        kinds = pick([kinds, *[DIETS.get(self.kind.__name__, kinds)] * 4])
        self.columns = [pick(kinds) for _ in range(pick([1, 2, 3, 5, 9, 16, 17, 64, 81]))]
        self.form, self.missing = pick(FORMS), pick([0, 0, 0, 0.1, 0.9])
        self.labels = np.array(pick([[0, 1], [0, 1, 2], [-1, 7], ["a", "b", "c"], [False, True], [0.0, 1.0, 4.0]]))
        self.target, self.y_shape = pick([*COLUMNS, "unit", "unit"]), pick([(), (), (), (), (1,), (3,)])
        self.model = None
        self.model = self.draw_model(self.kind)

    def draw_model(self, kind):
        values, share = {"random_state": 0} if accepts(kind, "random_state", 0) else {}, self.pick([0.05, 0.2, 0.5])
        special = SPECIAL | {"memory": [self.folder], "random_state": [1, np.random.RandomState(0)]}
        for name, declared in declarations(kind).items():
            if name in SMALL or self.rng.random() < share:
                named = re.findall(r"'(\w+)'", declared.rule.text) * 3
                options = SMALL.get(name) or special.get(name) or ANY + named
                values[name] = self.pick(
                    [each for each in options if declared.rule.accepts(each)] or [getattr(kind, name)]
                )
        if "pretrainer" in values and accepts(kind, "pretrainer", skdeep.RBMTransformer()):
            inner = self.draw_model(self.pick([skdeep.RBMTransformer, skdeep.StackedAutoencoder]))
            with self.attempt(f"frozen {inner!r}"):
                values["pretrainer"] = self.pick([values["pretrainer"], inner])
                if self.pick([False, False, True]):
                    values["pretrainer"] = FrozenEstimator(inner.fit(self.rows(30)))
        if accepts(kind, "finetune", "up_down"):
            values |= self.pick([{}, {}, {"finetune": "up_down"}])
        return kind(**values)

    def rows(self, n):
        X = np.column_stack([COLUMNS[name](self.rng, n) for name in self.columns])
        return self.form(np.where(self.rng.random(X.shape) < self.missing, np.nan, X))

    def targets(self, n):
        shape = n, *self.y_shape
        if is_classifier(self.model):
            return self.rng.choice(self.labels, shape)
        return COLUMNS[self.target](self.rng, np.prod(shape)).reshape(shape) if is_regressor(self.model) else None

    def weights(self, n):
        scale = self.pick([1, 1, 1, 1, 1, 0, 1e-300, 1e150])
        return scale * self.pick([self.rng.random(n), self.rng.integers(3, size=n), self.rng.lognormal(0, 4, n)])

    @contextlib.contextmanager
    def attempt(self, what):
        """Lets a clear refusal pass."""
        self.log.append(what)
        try:
            yield
        except ValueError as error:
            origin = traceback.extract_tb(error.__traceback__)[-1]
            deliberate = origin.line.startswith("raise") and re.search(r"\b(skdeep|sklearn)\b", origin.filename)
            is_first = self.model is not None and not hasattr(self.model, "n_iter_")
            by_default = is_first and not re.search(RISKY, repr(self.model))
            if not deliberate or "The engine" in str(error) or ("diverged" in str(error) and by_default):
                raise
            self.refusals.append(re.sub(r"'(x|c|column_)\d+'|-?\d[\d.e+-]*", "#", str(error))[:70])

    def train(self, name):
        method, n, m = getattr(self.model, name), self.pick([1, 2, 5, 19, 20, 33, 64, 101]), self.pick([1, 12, 40])
        extras = [
            {"sample_weight": self.weights(n)},
            {"groups": self.rng.integers(self.pick([1, 2, 9]), size=n)},
            {"X_val": self.rows(m), "y_val": self.targets(m), "sample_weight_val": self.pick([None, self.weights(m)])},
            {"X_unlabeled": self.rows(m)},
        ]
        arguments = {key: value for extra in extras if self.pick([0, 0, 1]) for key, value in extra.items()}
        arguments |= {} if self.y_shape == (3,) else {"classes": self.labels}
        arguments = {key: value for key, value in arguments.items() if key in inspect.signature(method).parameters}
        X, y = self.rows(n), self.targets(n)
        if self.pick([0, 0, 1]) and "warm_start" in self.model.get_params():
            self.model.set_params(warm_start=True)
        before, refusals = self.answer(X), len(self.refusals)
        with self.attempt(f"{name} on {n} rows with {list(arguments)}"):
            method(X, y, **arguments)
        if len(self.refusals) > refusals:
            np.testing.assert_equal(self.answer(X), before, "A refused call changed the model.")

    def answer(self, X):
        with contextlib.suppress(ValueError):
            result = getattr(self.model, next(name for name in METHODS if hasattr(self.model, name)))(X)
            if isinstance(result, pd.DataFrame | pl.DataFrame):
                return result.to_numpy().astype(str)
            return result.toarray() if sparse.issparse(result) else result

    def use(self):
        X = self.rows(self.pick([1, 3, 20]))
        for name in filter(lambda name: hasattr(self.model, name), METHODS):
            method = getattr(self.model, name)
            accepted = inspect.signature(method).parameters
            arguments = {key: self.pick(options) for key, options in ARGUMENTS.items() if key in accepted}
            with self.attempt(f"{name} with {arguments}"):
                result = method(*[X] * ("X" in accepted), **arguments)
                categories = self.model.preprocessor_.categories_ if hasattr(self.model, "preprocessor_") else []
                # A column that never held a category has none to be filled with, and a made-up row may lack one.
                fills = name == "impute" or isinstance(self.model, skdeep.AutoencoderImputer)
                unfillable = fills and not all(set(each) - {None} for each in categories)
                may_lack_one = any(None in each for each in categories) and self.model.categorical_features == [0]
                if not (unfillable or (may_lack_one and name in ("gibbs", "sample"))):
                    check_finite(result)
                if name == "transform" and hasattr(self.model, "inverse_transform") and not may_lack_one:
                    check_finite(self.model.inverse_transform(result))
        before, self.model = self.answer(X), pickle.loads(pickle.dumps(self.model))
        np.testing.assert_equal(self.answer(X), before, "Saving changed the model.")

    def run(self):
        """Returns how many calls trained the model."""
        self.log.append(f"{self.model!r} on {self.columns}, form {FORMS.index(self.form)}, {self.missing} missing")
        fits = 0
        for _ in range(self.pick([1, 2, 3])):
            refusals = len(self.refusals)
            self.train(self.pick([name for name in ("fit", "fit", "partial_fit") if hasattr(self.model, name)]))
            if len(self.refusals) == refusals:
                fits += 1
                self.use()
        return fits


def check_finite(result):
    """Labels and categories pass."""
    if isinstance(result, list):
        return [*map(check_finite, result)]
    if isinstance(result, pd.DataFrame):  # a category that was never seen comes back as a missing value
        result = result.select_dtypes("number")
    cells = result.data if sparse.issparse(result) and result.format != "lil" else result
    cells = cells.toarray() if sparse.issparse(cells) else np.asarray(cells)
    if isinstance(result, pl.DataFrame):
        cells = result.select(pl.selectors.numeric()).to_numpy()
    numbers = [cell for cell in cells.flat if isinstance(cell, float)] if cells.dtype == object else cells
    assert cells.dtype.kind in "US" or np.isfinite(numbers).all(), "The output is not finite."


def live(seed):
    """Run a case, and see that it leaves nothing behind."""
    threads = _thread._count()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        case = Case(seed, folder)
        try:
            fits = case.run()
        except Exception as error:
            error.add_note("\n".join(case.log))
            raise
    refusals, model = case.refusals, weakref.ref(case.model)
    del case
    gc.collect()
    assert model() is None, "The model outlives its last reference."
    deadline = time.monotonic() + 10
    while _thread._count() > threads:
        assert time.monotonic() < deadline, "A thread was left running."
        time.sleep(0.01)
    return fits, refusals


def check_memory(seed):
    """Caches fill on the first runs. After that, a run may keep next to nothing."""
    tracemalloc.start()
    try:
        held = [live(seed) and tracemalloc.get_traced_memory()[0] for _ in range(4)]
    finally:
        tracemalloc.stop()
    assert min(np.diff(held)) < 10_000, f"Memory grows from run to run: {held}."


def trial(seed):
    """The number of fits, the refusals, and a report if it failed. A hang ends the process."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", ".*Store (fewer|at most)")  # random tables overfill a Hopfield network
            warnings.filterwarnings("ignore", ".*(ignored as identifiers|taken for missing|different ranges)")
            result = live(seed)
            if seed % 97 == 0:
                check_memory(seed)
        return *result, None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        summary = f"{type(error).__name__} at {place.filename.rpartition('/')[2]}:{place.lineno}: {error}"
        return 0, [], (" ".join(summary.split())[:200], traceback.format_exc())
    finally:
        faulthandler.cancel_dump_traceback_later()
        gc.freeze()  # so that the next collection is quick


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("end", type=int, nargs="?", default=5000)
    seeds = range(*vars(parser.parse_args()).values())
    fits, refusals, failures, worker = 0, Counter(), 0, None
    for seed in seeds:
        worker = worker or ProcessPoolExecutor(1, initializer=faulthandler.enable)
        try:
            count, refused, failure = worker.submit(trial, seed).result()
        except BrokenProcessPool:
            worker, count, refused, failure = None, 0, [], ("a crash or a hang",) * 2
        fits, failures = fits + count, failures + bool(failure)
        refusals.update(refused)
        if failure:
            print(f"Seed {seed} failed: {failure[len(seeds) == 1]}", flush=True)
        if (seed + 1) % 500 == 0:
            print(f"Seeds up to {seed} are done.", flush=True)
    if worker:
        worker.shutdown()
    for message, count in refusals.most_common():
        print(f"{count:6} refused: {message!r}")
    print(f"{len(seeds)} seeds, {fits} fits, {refusals.total()} refusals, {failures} failures.")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
