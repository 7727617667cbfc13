"""Watching a fit, and ending it early."""

import itertools
import types

import numpy as np
import pytest
from helpers import output
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.model_selection import GridSearchCV

from skdeep import DBNClassifier, DeepMLPClassifier
from skdeep._base import estimator, progress
from skdeep._training import loop
from skdeep._training.loop import run_epochs
from skdeep._training.plan import Learner, Plan
from skdeep._training.schedules import SCHEDULES
from skdeep.neural_network import _pretraining


def test_the_bar_shows_each_stage_its_loss_its_score_and_the_time_left(blobs, capsys):
    dbn = DBNClassifier((8, 4), pretrain_iter=2, max_iter=3, early_stopping=True, verbose=True).fit(*blobs)
    bars = [line.rpartition("\r")[2] for line in capsys.readouterr().out.rstrip().split("\n")]
    assert [bar.partition(": 100%")[0] for bar in bars] == [
        *(f"Pre-training of layer {n}" for n in (1, 2)),
        "DBNClassifier",
    ]
    assert (
        f"left, epoch 3/3: loss {dbn.loss_curve_[-1]:.4g}, validation score {dbn.validation_scores_[-1]:.4g}" in bars[2]
    )


def test_without_tqdm_verbose_prints_lines_and_says_what_to_install(blobs, capsys, monkeypatch):
    monkeypatch.setattr(progress, "find_spec", lambda name: None)
    DeepMLPClassifier(4, max_iter=2, verbose=True).fit(*blobs)
    advice, *lines = capsys.readouterr().out.splitlines()
    assert "pip install tqdm" in advice
    assert [line.partition(":")[0] for line in lines] == [
        "DeepMLPClassifier, epoch 1/2",
        "DeepMLPClassifier, epoch 2/2",
    ]


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when the test says so."""
    clock = types.SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    for module in estimator, _pretraining, loop:
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize("rows", [50, 100_000], ids=["short epochs", "no whole epoch"])
def test_under_a_deadline_every_learner_runs_a_whole_schedule(clock, rows):
    def run(rates, epoch):
        clock.now += len(epoch.rates)
        rates.extend(epoch.rates)
        return 1.0

    rates = [[], [], []]
    learners = [
        Learner(lambda epoch, each=each: run(each, epoch), np.arange(rows), [], {"seed": 0, "steps": 0})
        for each in rates
    ]
    run_epochs(learners, Plan("", 10_000, 10, 1.0, "cosine", deadline=3001))
    assert 2990 < clock.now < 3040
    for each in rates:
        assert len(each) == pytest.approx(1000, rel=0.03)
        assert_allclose(each, SCHEDULES["cosine"](np.linspace(0, 1, len(each))), atol=0.15)


def test_max_time_bounds_every_stage_together(model, blobs, clock):
    ticks = itertools.count(1)
    clock.monotonic = lambda: next(ticks)
    model.set_params(
        max_iter=10**6, max_time=300, **({"pretrain_iter": 10**6} if hasattr(model, "pretrain_iter") else {})
    )
    assert np.isfinite(output(model.fit(*blobs), blobs[0])).all()
    assert 300 < next(ticks) < 320


def test_a_generous_max_time_changes_nothing(model, blobs):
    assert_array_equal(
        output(clone(model).set_params(max_time=1e6).fit(*blobs), blobs[0]), output(model.fit(*blobs), blobs[0])
    )


class Spy(FitCallback):
    def __init__(self, last_epoch=None):
        self.last_epoch, self.events, self.snapshots = last_epoch, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(context.task_name)

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"/{context.task_name}")
        self.snapshots += [fitted_estimator] if fitted_estimator is not None else []
        return context.task_name == "epoch" and context.task_id + 1 == self.last_epoch


def test_a_callback_sees_each_epochs_model_and_can_stop_the_fit(model, blobs):
    X, y = blobs
    model.set_params(schedule="constant", **({"early_stopping": False} if hasattr(model, "early_stopping") else {}))
    model.set_params(**{"pretrain_iter": 1} if hasattr(model, "pretrain_iter") else {})
    expected = [output(clone(model).set_params(max_iter=epochs).fit(X, y), X) for epochs in (1, 2, 2)]
    model.set_callbacks(spy := Spy(last_epoch=2)).fit(X, y)
    assert model.n_iter_ == 2
    if hasattr(model, "impute"):
        assert_array_equal(*(each.impute(X[:5] * [np.nan, 1, 1, 1, 1, 1]) for each in (spy.snapshots[1], model)))
    name = type(model).__name__
    ready = np.s_[-1 if name == "DeepStackingClassifier" else 0 :]  # it solves for its outputs after the last epoch
    assert_array_equal([output(snapshot, X) for snapshot in spy.snapshots][ready], expected[ready])
    assert spy.events[:2] + spy.events[-8:] == [
        "setup",
        "fit",
        name,
        *["epoch", "/epoch"] * 2,
        f"/{name}",
        "/fit",
        "teardown",
    ]


def test_a_failed_fit_tears_its_callbacks_down(blobs):
    mlp = DeepMLPClassifier(4, learning_rate=1e30, alpha=0).set_callbacks(spy := Spy())
    with pytest.raises(ValueError, match="diverged"):
        mlp.fit(*blobs)
    assert spy.events[-1] == "teardown"
    assert not hasattr(mlp, "n_iter_")


def test_scikit_learns_monitor_scores_each_epoch_within_a_search(blobs):
    monitor = ScoringMonitor(scoring_train="accuracy")
    dbn = DBNClassifier(8, pretrain_iter=2, max_iter=3, early_stopping=False, random_state=0).set_callbacks(monitor)
    search = GridSearchCV(dbn, {}, cv=2).fit(*blobs)
    log = monitor.get_logs()
    scores = [row["accuracy"] for row in getattr(log, "train_scores", None) or log.data if row["task_name"] == "epoch"]
    assert len(scores) == 3 * 3  # two folds, and the refit
    assert search.score(*blobs) in scores
