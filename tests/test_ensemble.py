"""The MLP's unlike members, and the crosses of columns that it is given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import r2_score

from skdeep import ConvNetClassifier, DeepMLPRegressor
from skdeep._algorithms import PeriodicEmbedding, PiecewiseLinear, outputs
from skdeep._backends.cpu import CPU
from skdeep._base import FitArguments
from skdeep._base.reading import read_in_memory
from skdeep._training import Job
from skdeep.neural_network._trainer import NetworkTrainer, gated_inputs

QUICK = {"hidden_layer_sizes": 8, "max_iter": 2, "random_state": 0}


@pytest.fixture
def skewed(rng):
    X = np.c_[rng.lognormal(size=900), rng.integers(5, size=900), np.arange(900) == 0]
    return X, np.log(X[:, 0])


def first_layer(model, member, X):
    return outputs(CPU(), model._inputs(X)[0].through(model._member_layers()[member][0]))


def test_a_ranking_member_sees_normal_scores_and_flags_as_they_are(skewed):
    X, model = skewed[0], DeepMLPRegressor(**QUICK, early_stopping=False).fit(*skewed)
    seen = first_layer(model, 1, X)
    scores = stats.norm.ppf((stats.rankdata(X[:, :2], axis=0) - 0.5) / len(X))
    inner = abs(scores) < 3
    assert_allclose(seen[:, :2][inner], scores[inner], atol=0.3)
    assert seen[:, 0].argmax() == X[:, 0].argmax()
    assert_allclose(seen[:, 2], model.preprocessor_.transform(X)[:, 2], atol=1e-5)


def test_each_piecewise_feature_rises_across_one_quantile_bin(skewed):
    X, model = skewed[0], DeepMLPRegressor(**QUICK, numeric_embedding="piecewise", early_stopping=False).fit(*skewed)
    seen = first_layer(model, 0, X)
    assert_allclose(seen[:, :3], model.preprocessor_.transform(X), atol=1e-5)
    assert_allclose((bins := seen[:, 3::3]).mean(axis=0), 0, atol=1e-6)
    assert_allclose(np.mean(bins == bins.max(axis=0), axis=0), 1 - np.arange(1, 25) / 24, atol=0.003)


@pytest.mark.parametrize(("embedding", "kind"), [("periodic", PeriodicEmbedding), ("piecewise", PiecewiseLinear)])
def test_what_the_user_sets_applies_to_every_member(embedding, kind, skewed, monkeypatch):
    def spy(trainer, job, plan, backend, usual=NetworkTrainer.learner):
        rate = plan.learning_rate * trainer.optimiser.rate_scale
        seen.append((rate, trainer.optimiser.decay, trainer.network.dropout))
        return usual(trainer, job, plan, backend)

    seen = []
    monkeypatch.setattr(NetworkTrainer, "learner", spy)
    DeepMLPRegressor(**QUICK).fit(*skewed)
    assert all(len(set(values)) > 2 for values in zip(*seen, strict=True))
    seen.clear()
    model = DeepMLPRegressor(**QUICK, learning_rate=0.003, alpha=0.2, dropout=0.3, numeric_embedding=embedding)
    assert {type(layers[0]) for layers in model.fit(*skewed)._member_layers()} == {kind}
    assert seen == [(0.003, 0.2, 0.3)] * 8


def test_a_shut_gate_hides_a_column_from_every_member(skewed):
    (X, y), model = skewed, DeepMLPRegressor(**QUICK, early_stopping=False).fit(*skewed)
    data = read_in_memory(model, FitArguments(X, y), first=False)
    other = data.with_table(np.float32(data.inputs.table * [-1, 1, 1]))
    for number, state in enumerate(model.members_):
        model._network.set_gates(state, np.float32([0, 0.5, 1]))
        layers = model._member_layers()[number]
        assert_array_equal(*(outputs(CPU(), gated_inputs(Job(state, each)).through(*layers)) for each in (data, other)))


def crosses_of(X, y):
    read_in_memory(model := DeepMLPRegressor(), FitArguments(X, y), first=True)
    return [each.columns for each in model.preprocessor_.encoder_.target_means if each.cross]


@pytest.fixture
def days(rng):
    columns = {"month": rng.integers(12, size=4000), "day": rng.integers(28, size=4000), "x": rng.normal(size=4000)}
    return pd.DataFrame(columns | {"shop": rng.choice(list("abcdefgh"), 4000)})


def test_an_effect_of_single_days_is_learnt_and_described(days, rng):
    y = rng.normal(size=(12, 28))[days.month, days.day] + days.x + 0.3 * rng.normal(size=len(days))
    model = DeepMLPRegressor(32, max_iter=10, n_members=2, random_state=0).fit(days[:3000], y[:3000])
    by_hand = days.x + y.where(days.index < 3000).groupby([days.month, days.day]).transform("mean").fillna(0)
    assert model.score(days[3000:], y[3000:]) > r2_score(y[3000:], by_hand[3000:]) - 0.02
    table = model.preprocessor_.describe()
    assert "pairs with day" in table.encoding["month"]
    assert table.features.sum() == len(set(model.preprocessor_.get_feature_names_out()))
    assert np.isfinite(model.predict(days[:2].assign(month=[99, np.nan]))).all()


def test_numbers_beside_a_cross_are_decoded_and_a_signal_gets_none(days, rng):
    X = days[["month", "day", "x"]].to_numpy()
    y = rng.normal(size=(12, 28))[days.month, days.day]
    preprocessor = DeepMLPRegressor(**QUICK, n_members=1).fit(X, y).preprocessor_
    assert_allclose(preprocessor.inverse_transform(encoded := preprocessor.transform(X)), X, atol=1e-4)
    assert encoded.shape[1] == 4
    assert ConvNetClassifier(n_filters=2, **QUICK).fit(X, y > 0).preprocessor_.transform(X).shape[1] == 3


def test_smooth_interactions_noise_and_duplicates_make_no_cross(days, rng):
    noise = rng.normal(size=len(days))
    assert crosses_of(days, np.sin(days.month * days.day / 60) + 0.3 * noise) == []
    assert crosses_of(days, noise) == []
    assert crosses_of(pd.concat([days[:1500]] * 3), np.tile(noise[:1500], 3)) == []
