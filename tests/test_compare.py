"""compare: its folds, its baselines, its statistics, and how it shows them."""

import pickle
import re
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.datasets import load_digits, make_circles, make_classification, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skdeep import DeepMLPClassifier, DeepMLPRegressor, RBMTransformer, compare
from skdeep.comparison import baselines
from skdeep.comparison.result import Comparison

DUMMY, LINEAR, SVM, BOOSTING = (
    f"{name} (untuned)" for name in ("dummy", "logistic regression", "SVM", "gradient boosting")
)
TINY = {"hidden_layer_sizes": 16, "n_members": 1, "max_iter": 25, "learning_rate": 0.03, "random_state": 0}
X, y = make_classification(120, 4, flip_y=0.1, weights=[0.7], random_state=0)
WEIGHTS = np.where(y, 900.0, 100.0)


def folds_of(result, name, metric="balanced_accuracy"):
    return result.scores.set_index("model").loc[[name], metric].to_numpy()


def untimed(result):
    return result.scores.drop(columns=["fit_time", "score_time"])


def scored(scores):
    """A comparison of k-fold scores that are given."""
    k = len(next(iter(scores.values())))
    runs = {name: {"test_score": np.array(each), "fit_time": np.ones(k)} for name, each in scores.items()}
    return Comparison(runs, list(scores), test_to_train=1 / (k - 1))


def verdicts(result):
    return re.findall(r"  (best|worse|within noise|too erratic to tell)", str(result))


@pytest.fixture
def only_the_dummy(monkeypatch):
    """For tests that are not about the baselines."""
    monkeypatch.setattr(baselines, "learners", lambda *_: {})


@pytest.fixture(autouse=True)
def _short_boosting(monkeypatch):
    """It would take most of the time. The `result` fixture is made first, and has the real one."""
    for name in ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"):
        monkeypatch.setattr(baselines, name, partial(getattr(baselines, name), max_iter=10, learning_rate=0.5))


@pytest.fixture(scope="module")
def result():
    models = {"bayes": GaussianNB(), "_<b>$a^$ & b": KNeighborsClassifier(1)}
    return compare(models, X, y, cv=KFold(4, shuffle=True, random_state=1))


@pytest.fixture(scope="module")
def table():
    """Raw columns, of which the answer needs both the colour and the tiny number."""
    rng = np.random.default_rng(0)
    colour, tiny = rng.choice(["red", "green", "blue", None], 240), rng.normal(size=240) * 1e-6
    labels = np.where((colour == "green") | (tiny > 5e-7), "yes", "no")
    tiny[::40] = np.nan
    ids = [f"row {n}" for n in range(240)]
    return {
        "huge": rng.normal(size=240) * 1e6,
        "colour": colour.tolist(),
        "tiny": tiny,
        "id": ids,
        "empty": tiny * np.nan,
    }, labels


def test_scores_equal_those_of_models_cross_validated_by_hand(result):
    by_hand = {
        "bayes": GaussianNB(),
        DUMMY: DummyClassifier(),
        LINEAR: make_pipeline(StandardScaler(), LogisticRegression()),
        SVM: make_pipeline(StandardScaler(), SVC()),
        BOOSTING: HistGradientBoostingClassifier(),
    }
    for name, model in by_hand.items():
        expected = cross_val_score(model, X, y, cv=KFold(4, shuffle=True, random_state=1), scoring="balanced_accuracy")
        assert folds_of(result, name) == pytest.approx(expected)
    assert result.summary.loc[DUMMY, ["balanced_accuracy", "accuracy"]].tolist() == pytest.approx([0.5, 1 - y.mean()])


def test_p_values_are_the_paired_tests_with_nadeau_and_bengios_variance(result):
    a, b = (folds_of(result, each, "accuracy") for each in ("bayes", SVM))
    row = scored({"a": a, "b": b}).differences().loc["a", "b"]  # with no other pair, there is nothing to pool
    t = stats.ttest_rel(a, b).statistic * np.sqrt((1 / 4) / (1 / 4 + 30 / 90))
    assert (row.difference, row.p_value) == pytest.approx((a.mean() - b.mean(), 2 * stats.t.cdf(-abs(t), 3)))
    assert result.differences("accuracy").p_value.equals(
        scored({name: folds_of(result, name, "accuracy") for name in result.summary.index}).differences().p_value
    )
    assert result.differences("balanced_accuracy").beyond_noise["bayes", DUMMY]
    assert not result.differences().beyond_noise.all()


def test_the_table_ranks_the_models_and_gives_a_verdict(result):
    lines = str(pickle.loads(pickle.dumps(result))).splitlines()[1:7]
    assert [line.split("  ")[0] for line in lines] == list(result.summary.index)
    assert result.summary.neg_log_loss.is_monotonic_decreasing
    assert lines[0].endswith("best")
    assert "within noise" in lines[1]
    dummy = next(line for line in lines if line.startswith(DUMMY))
    assert "0.500 ± 0.000" in dummy
    assert "worse" in dummy


def test_folds_that_agree_by_luck_do_not_make_a_small_gap_real():
    scores = {
        "best": [0.983, 0.987, 0.991],
        "close": [0.981, 0.990, 0.987],
        "lucky": [0.978, 0.982, 0.9861],
        "behind": [0.971, 0.967, 0.969],
        "last": [0.951, 0.959, 0.955],
    }
    assert verdicts(scored(scores)) == ["best", "within noise", "within noise", "worse", "worse"]


def test_models_that_vary_alike_are_judged_by_their_means_alone():
    scores = np.random.default_rng(0).normal(size=(100, 7, 3)) + np.c_[np.arange(7) * 0.7]
    tables = [verdicts(scored(dict(zip("abcdefg", each, strict=True)))) for each in scores]
    assert np.mean(["worse" in each for each in tables]) > 0.8
    assert np.mean(["too erratic to tell" in each for each in tables]) < 0.1


def test_wild_models_hide_no_gap_between_steady_ones_and_are_called_erratic():
    scores = {"best": [0.990, 0.992, 0.991], "steady": [0.981, 0.981, 0.982]}
    scores |= {"wild": [0.99, 0.5, 0.9], "wilder": [0.2, 0.99, 0.9], "wildest": [0.9, 0.9, 0.1]}
    assert verdicts(scored(scores)) == ["best", "worse", *["too erratic to tell"] * 3]


def test_equal_models_are_seldom_told_apart_and_unequal_ones_mostly_are():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(200, 5, 3)) + rng.normal(size=(200, 1, 3)) + np.c_[[0, 0, 5, 0, 0]]
    found = [scored(dict(zip("abcde", each, strict=True))).differences().beyond_noise["a"] for each in draws]
    assert np.mean([each["b"] for each in found]) < 0.05
    assert np.mean([each["c"] for each in found]) > 0.7


def test_a_rare_class_and_a_weak_signal_do_not_crown_the_worst_probabilities():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 5))
    rare = rng.random(1500) < 1 / (1 + np.exp(3 - 0.7 * rows[:, 0]))
    summary = compare({"alarmist": LogisticRegression(class_weight="balanced")}, rows, rare, cv=3).summary
    assert summary.index[0] == LINEAR
    assert summary.index[-1] == summary.balanced_accuracy.idxmax() == "alarmist"


THREE = np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
TAGS = np.c_[X[:, 0] > 0.5, X[:, 1] > 0].astype(int)
FOREST = RandomForestClassifier(5, min_samples_leaf=10, random_state=0)


@pytest.mark.usefixtures("only_the_dummy")
@pytest.mark.parametrize("weighted", ["no", "yes", "by routing"])
@pytest.mark.parametrize(
    ("model", "targets"),
    [(FOREST, y), (FOREST, THREE), (FOREST, TAGS), (FOREST, np.c_[THREE, y]), (DeepMLPClassifier(**TINY), TAGS)],
    ids=["binary", "strings", "multilabel", "several", "multilabel in one array"],
)
def test_log_loss_is_scikit_learns_averaged_over_the_targets(model, targets, weighted):
    weights, model = np.ones(120) if weighted == "no" else WEIGHTS, sklearn.clone(model)
    params = {} if weighted == "no" else {"sample_weight": weights}
    with sklearn.config_context(enable_metadata_routing=weighted == "by routing"):
        model = model.set_fit_request(sample_weight=True) if weighted == "by routing" else model
        result = compare({"model": model, "ridge": ridge_for(targets)}, X, targets, cv=KFold(2), params=params)
    chances = model.fit(X[60:], targets[60:], **{key: each[60:] for key, each in params.items()}).predict_proba(X[:60])
    chances = [chances] if targets.ndim == 1 else chances if isinstance(chances, list) else chances.T
    truths = targets[:60].reshape(60, -1).T
    expected = np.mean([log_loss(*each, sample_weight=weights[:60]) for each in zip(truths, chances, strict=True)])
    assert folds_of(result, "model", "neg_log_loss")[0] == pytest.approx(-expected, rel=1e-5)
    assert result.summary.neg_log_loss["ridge"] > result.summary.neg_log_loss[DUMMY]


def ridge_for(targets):
    model = RidgeClassifier()
    model = model.set_fit_request(sample_weight=True) if sklearn.get_config()["enable_metadata_routing"] else model
    return model if targets.ndim == 1 else MultiOutputClassifier(model)


@pytest.mark.usefixtures("only_the_dummy")
@pytest.mark.parametrize(
    ("model", "rows", "targets"),
    [
        (SVC(), X, y),
        (SVC(break_ties=True), X, THREE),
        (GridSearchCV(make_pipeline(SVC(decision_function_shape="ovo")), {}, cv=2), X, THREE),
        (SVC(kernel="precomputed"), X @ X.T, y),
        (RidgeClassifier(), X, TAGS),
        (OneVsRestClassifier(SVC()), X, TAGS),
        (make_pipeline(StandardScaler(), MultiOutputClassifier(SVC())), X, TAGS),
        (VotingClassifier([("bayes", GaussianNB())]), X, THREE),
    ],
)
def test_a_model_with_no_probabilities_is_calibrated_and_keeps_its_labels(model, rows, targets):
    result = compare({"model": model}, rows, targets, cv=KFold(2))
    assert result.summary.neg_log_loss["model"] > 0.8 * result.summary.neg_log_loss[DUMMY]
    own = cross_val_score(model, rows, targets, cv=KFold(2), scoring="accuracy")
    assert folds_of(result, "model", "accuracy") == pytest.approx(own)
    assert str(result).endswith("for lack of probabilities: model.")


@pytest.mark.usefixtures("only_the_dummy")
def test_an_svm_is_not_handicapped_among_many_classes():
    rows, digits = load_digits(return_X_y=True)
    assert compare(SVC(), rows[:900], digits[:900]).summary.neg_log_loss["SVC"] > -0.1


@pytest.mark.usefixtures("only_the_dummy")
def test_calibration_keeps_groups_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(90), 4)
    rows, noise = rng.normal(size=(90, 3))[groups], rng.integers(2, size=90)[groups]
    assert compare(SVC(C=100, gamma=3), rows, noise, groups=groups).summary.neg_log_loss["SVC"] > -0.8


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@pytest.mark.parametrize("n_rare", [1, 2, 3])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
def test_a_class_may_be_missing_from_a_fold(kind, n_rare):
    rare = np.isin(np.arange(120), [0, 50, 100][:n_rare])
    targets = {"binary": rare, "multiclass": np.where(rare, "rare", THREE), "multilabel": np.c_[y, rare]}[kind]
    loss = compare([FOREST, RidgeClassifier()], X, targets, cv=KFold(3)).summary.neg_log_loss
    assert len(loss) == 6
    assert loss.notna().all()
    assert loss[[LINEAR, SVM, "RidgeClassifier"]].min() > loss[DUMMY] - 0.1 > -1.3


def test_a_class_may_weigh_nothing():
    result = compare(FOREST, X, THREE, cv=2, params={"sample_weight": THREE != "mid"})
    assert result.summary.neg_log_loss[SVM] > result.summary.neg_log_loss[DUMMY]


def test_boosting_takes_a_class_of_one_row_when_it_would_stop_early():
    model = baselines.ForRareClasses(HistGradientBoostingClassifier(max_iter=2, early_stopping=True))
    assert model.fit(X, np.r_[2, y[1:]]).predict_proba(X).shape == (120, 3)


@pytest.mark.usefixtures("only_the_dummy")
@pytest.mark.filterwarnings("ignore:Scoring failed")
def test_a_fold_that_fails_costs_only_its_own_score():
    with pytest.warns(FitFailedWarning, match="1 of 2 folds failed"):
        result = compare(KNeighborsClassifier(30), X, y, cv=[np.split(np.arange(120), [n]) for n in (20, 60)])
    assert np.isnan(folds_of(result, "KNeighborsClassifier", "neg_log_loss")).tolist() == [True, False]


def test_names_stay_text_in_html_and_in_the_plot(result):
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(result._repr_html_())
    assert "_<b>$a^$ & b" in texts

    ax = Figure().subplots()
    assert result.plot(ax=ax) is ax
    ax.figure.draw_without_rendering()  # "$a^$" is not a valid formula
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(result.summary.index)
    points = [bar.lines[0].get_xydata()[0].astype(float) for bar in ax.containers]
    assert np.array(points) == pytest.approx(result.summary[["fit_time", "neg_log_loss"]].to_numpy())
    with pytest.raises(ValueError, match="metric must be one of"):
        result.plot("f1")


@pytest.mark.usefixtures("only_the_dummy")
@pytest.mark.parametrize("cv", [KFold(3, shuffle=True), KFold(3).split(X)], ids=["unseeded", "generator"])
def test_twins_get_the_same_folds_and_their_own_names(cv):
    result = compare([GaussianNB(), GaussianNB()], X, y, cv=cv)
    assert result.differences().loc["GaussianNB", "GaussianNB 2"].tolist() == [0, 1, False]


@pytest.mark.usefixtures("only_the_dummy")
def test_default_folds_are_shuffled_stratified_and_repeatable():
    rows = np.linspace(0, 1, 100)[:, None]
    first, second = (compare(LinearRegression(), rows, rows**2) for _ in range(2))  # sorted: blocks would score R² < 0
    assert folds_of(first, "LinearRegression", "r2").min() > 0.5
    pd.testing.assert_frame_equal(untimed(first), untimed(second))
    assert folds_of(compare(GaussianNB(), rows, rows[:, 0] > 0.9), DUMMY, "accuracy") == pytest.approx([0.9] * 5)


@pytest.mark.usefixtures("only_the_dummy")
@pytest.mark.parametrize(("routing", "cv"), [(False, None), (False, 3), (True, None)])
def test_groups_keep_copies_of_a_row_out_of_the_test_fold(routing, cv):
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(60), 4)
    rows, noise, model = rng.normal(size=(60, 3))[groups], rng.integers(2, size=60)[groups], KNeighborsClassifier(1)
    with sklearn.config_context(enable_metadata_routing=routing):
        leaky, honest = (compare({"1nn": model}, rows, noise, cv=cv, groups=each) for each in (None, groups))
    assert leaky.summary.accuracy["1nn"] > 0.95
    assert honest.summary.accuracy["1nn"] < 0.7


@pytest.mark.filterwarnings("ignore:The columns .* are ignored as identifiers")
def test_every_learner_reads_a_raw_frame_in_pandas_or_polars(table):
    columns, labels = table
    model = DeepMLPClassifier(**TINY)
    result = compare(model, pd.DataFrame(columns), pd.Series(labels, dtype="category"), cv=2)
    assert result.summary.balanced_accuracy.drop(DUMMY).min() > 0.88
    with sklearn.config_context(transform_output="pandas"):
        other = compare(model, pl.DataFrame(columns), pl.Series(labels), cv=2)
    pd.testing.assert_frame_equal(untimed(other), untimed(result))


def test_codes_that_a_model_calls_categories_are_categories_for_the_baselines():
    codes = np.random.default_rng(0).integers(12, size=(400, 1))
    result = compare(DeepMLPClassifier(categorical_features=[0], **TINY), codes, codes[:, 0] % 2, cv=2)
    assert result.summary.accuracy[[LINEAR, SVM, BOOSTING]].min() > 0.95


def test_boosting_takes_more_categories_than_it_has_bins():
    towns = np.r_[np.arange(300), np.zeros(100, int)].tolist() * 2
    result = compare(DummyClassifier(), [[f"town {n}"] for n in towns], np.equal(towns, 0), cv=KFold(2))
    assert result.summary.accuracy[BOOSTING] == 1


@pytest.mark.parametrize(("width", "name"), [(8, BOOSTING), (3000, "gradient boosting on a truncated SVD (untuned)")])
def test_sparse_input_is_made_dense_only_if_it_is_narrow(width, name, monkeypatch):
    monkeypatch.setattr(baselines, "_SVD_COMPONENTS", 5)
    y = np.arange(120) % 2
    rows = sparse.hstack([y[:, None] * 5.0, sparse.random_array((120, width), density=1 / width, rng=0)], format="csr")
    rows = sparse.csr_array(rows)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    rows.data[-1] = np.nan
    if width > 1000:
        for kind in (sparse.csr_array, sparse.csr_matrix):
            monkeypatch.setattr(kind, "toarray", only_if_narrow)
    assert compare(DummyClassifier(), rows, y, cv=2).summary.accuracy[[LINEAR, SVM, name]].min() > 0.95


def only_if_narrow(matrix):
    assert matrix.shape[1] < 1000
    return matrix.tocoo().toarray()


def test_a_large_svm_is_approximated_and_says_so(monkeypatch):
    monkeypatch.setattr(baselines, "_MOST_SVM_WORK", 1e5)
    monkeypatch.setattr(baselines, "_MOST_CELLS", 1e4)
    rows, ring = make_circles(240, noise=0.1, factor=0.4, random_state=0)
    name = "SVM, kernel approximation (untuned)"
    accuracy = compare(GaussianNB(), rows, ring, cv=2).summary.accuracy
    assert SVM not in accuracy
    assert accuracy[LINEAR] < 0.7 < 0.95 < accuracy[name]
    assert compare(LinearRegression(), rows, (rows**2).sum(axis=1), cv=2).summary.r2[name] > 0.9


def test_the_svm_gets_probabilities_if_a_measure_needs_them():
    loss = -compare(GaussianNB(), X, y, cv=2, scoring=["roc_auc", "neg_log_loss"]).summary.neg_log_loss
    assert loss["calibrated SVM (untuned)"] < 0.8 * loss[DUMMY]


def test_regression_does_not_depend_on_the_targets_units():
    rows, target = make_friedman1(160, 5, random_state=0)
    targets = np.c_[target, rows[:, 0]]
    usual, scaled = (
        compare(DeepMLPRegressor(**TINY), rows, each, cv=2).summary.r2 for each in (targets, targets * [1e7, 1e-7] + 1)
    )
    assert usual.drop(DUMMY).min() > 0.6
    assert scaled.to_dict() == pytest.approx(usual.to_dict(), abs=0.01)


@pytest.mark.parametrize("kind", ["multilabel", "several"])
def test_several_targets(kind):
    targets = np.c_[X[:, 0] > 0.5, X[:, 1] > 0].astype(int)
    if kind == "several":
        targets = np.c_[np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])], np.where(y, "a", "b")]
    model, given = DeepMLPClassifier(**TINY), sparse.csr_array(targets) if kind == "multilabel" else targets
    result = compare({"net": model}, X, given, cv=2)
    assert result.summary.balanced_accuracy.drop(DUMMY).min() > 0.7
    truth, guess = targets[:60], model.fit(X[60:], targets[60:]).predict(X[:60])
    recalls = [recall_score(truth[:, j], guess[:, j], average="macro") for j in range(2)]
    assert folds_of(result, "net")[0] == pytest.approx(np.mean(recalls))
    assert folds_of(result, "net", "accuracy")[0] == pytest.approx(model.score(X[:60], truth))


@pytest.mark.parametrize("key", ["sample_weight", "logisticregression__sample_weight"])
def test_weights_reach_pipelines_searches_and_baselines(key):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    models = {"pipeline": pipeline, "search": GridSearchCV(GaussianNB(), {}, cv=2)}
    result = compare(models, X, y, cv=KFold(2), scoring="recall", params={key: WEIGHTS})
    weighted = cross_val_predict(pipeline, X, y, cv=KFold(2), params={"logisticregression__sample_weight": WEIGHTS})
    assert folds_of(result, "pipeline", "recall")[0] == pytest.approx(recall_score(y[:60], weighted[:60]))
    assert result.summary.recall[DUMMY] == 1  # the rare class now outweighs the other
    plain = compare(models, X, y, cv=KFold(2), scoring="recall")
    assert (result.summary.recall - plain.summary.recall).min() > 0


def test_with_routing_the_weights_count_in_the_scores_too():
    with sklearn.config_context(enable_metadata_routing=True):
        model = GaussianNB().set_fit_request(sample_weight=True)
        result = compare(model, X, y, cv=KFold(2), params={"sample_weight": WEIGHTS})
    assert folds_of(result, DUMMY, "accuracy")[0] == pytest.approx(np.average(y[:60], weights=WEIGHTS[:60]))
    svm = make_pipeline(StandardScaler(), SVC()).fit(
        X[60:], y[60:], svc__sample_weight=WEIGHTS[60:] / WEIGHTS[60:].mean()
    )
    assert folds_of(result, SVM, "accuracy")[0] == pytest.approx(svm.score(X[:60], y[:60], WEIGHTS[:60]))


@pytest.mark.parametrize("routing", [False, True])
def test_an_argument_goes_only_to_the_models_that_take_it(routing):
    model, flipped = DeepMLPClassifier(**TINY), {"X_val": X[:50], "y_val": 1 - y[:50]}
    with sklearn.config_context(enable_metadata_routing=routing):
        result = compare({"net": model, "bayes": GaussianNB()}, X, y, cv=2, params=flipped, scoring="roc_auc")
        with pytest.raises(ValueError, match=r"No model .* \['sample_weights'\]"):
            compare(model, X, y, params={"sample_weights": WEIGHTS})
    expected = cross_val_score(model, X, y, cv=2, params=flipped, scoring="roc_auc")
    assert folds_of(result, "net", "roc_auc") == pytest.approx(expected)
    assert expected != pytest.approx(cross_val_score(model, X, y, cv=2, scoring="roc_auc"))
    assert result.summary.roc_auc.notna().all()


@pytest.mark.usefixtures("only_the_dummy")
def test_a_model_that_cannot_take_the_weights_is_named():
    with pytest.warns(UserWarning, match="'KNeighborsClassifier' takes no sample_weight"):
        compare(KNeighborsClassifier(), X, y, cv=2, params={"sample_weight": WEIGHTS})


@pytest.mark.usefixtures("only_the_dummy")
def test_a_failure_costs_only_its_own_row_and_a_name_cannot_hide_a_baseline():
    with pytest.warns(FitFailedWarning, match="(?s)'broken' failed.*'dropout' parameter"):
        result = compare({"broken": DeepMLPClassifier(dropout=2), DUMMY: GaussianNB()}, X, y, cv=2)
    assert list(result.summary.index) == [DUMMY, f"{DUMMY} 2", "broken"]
    assert str(result).splitlines()[3].split() == ["broken", "-", "-", "-", "-", "failed"]
    assert not result.differences().loc["broken"].beyond_noise.any()
    assert len(result.plot(ax=Figure().subplots()).containers) == 2


def test_a_pipeline_may_read_what_the_baselines_cannot():
    documents = np.where(y, "very good", "very bad").tolist()
    with pytest.warns(FitFailedWarning, match="only the dummy runs"):
        result = compare(make_pipeline(CountVectorizer(), MultinomialNB()), documents, y, cv=2)
    assert result.summary.balanced_accuracy.to_dict() == {"MultinomialNB": 1, DUMMY: 0.5}


def test_targets_of_mixed_types():
    targets = pd.DataFrame({"number": np.digitize(X[:, 0], [-0.5, 0.5]), "text": np.where(y, "a", "b")})
    assert (
        compare(DeepMLPClassifier(**TINY), X, targets, cv=2).summary.balanced_accuracy.drop(DUMMY).min(skipna=False)
        > 0.7
    )


def test_one_split_and_a_callable_measure():
    with sklearn.config_context(enable_metadata_routing=True):
        result = compare(GaussianNB(), X, y, cv=ShuffleSplit(1, random_state=0), scoring=lambda m, X, y: m.score(X, y))
    assert result.summary.score.is_monotonic_decreasing
    assert result.differences().p_value.isna().all()
    assert "untested" in str(result)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"models": {}}, ValueError, "there are none"),
        ({"models": GaussianNB}, TypeError, "instances of estimators"),
        ({"models": [GaussianNB(), LinearRegression()]}, ValueError, "'LinearRegression' is a regressor"),
        ({"models": RBMTransformer()}, ValueError, "'RBMTransformer' is neither"),
        ({"models": DeepMLPClassifier(dropout=2)}, ValueError, "'dropout' parameter"),
        ({"y": X[:, 0]}, ValueError, "use a regressor"),
        ({"y": y[1:]}, ValueError, "inconsistent numbers of samples"),
        ({"y": None}, ValueError, "requires y to be passed"),
        ({"scoring": "acuracy"}, ValueError, "acuracy"),
        ({"cv": iter([])}, ValueError, "no splits"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        compare(**{"models": GaussianNB(), "X": X, "y": y, **arguments})


def test_the_plot_zooms_past_a_dummy_that_is_far_below():
    result = compare(GaussianNB(), X, y, cv=2, scoring="balanced_accuracy")
    ax, (*others, dummy) = result.plot(ax=Figure().subplots()), result.summary["balanced_accuracy"]
    assert dummy < ax.get_ylim()[0] < min(others) <= max(others) < ax.get_ylim()[1]
    assert ax.get_title("right") == f"Below the scale: {DUMMY}, {dummy:.3f}"


def test_a_measure_that_scores_nothing_is_an_error():
    with pytest.warns(UserWarning, match="pos_label"), pytest.raises(ValueError, match="no score on any fold"):
        compare(GaussianNB(), X, np.where(y == y[0], "bad", "good"), cv=2, scoring="average_precision")
