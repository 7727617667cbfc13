"""Each model learns what it should, by default and under its options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import expit
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neural_network import BernoulliRBM, MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdeep import DBNClassifier, DBNRegressor, DeepMLPClassifier, DeepMLPRegressor, RBMTransformer, StackedAutoencoder

DIGITS, LABELS = datasets.load_digits(return_X_y=True)
LINEAR = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("kind", [DBNClassifier, DeepMLPClassifier])
def test_defaults_on_raw_data_keep_up_with_scaled_logistic_regression(kind, name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = StratifiedKFold(2 if name == "digits" else 4, shuffle=True, random_state=0)
    ours, linear = (cross_val_score(model, X, y, cv=folds).mean() for model in (kind(random_state=0), LINEAR))
    assert ours > linear - 0.02


@pytest.mark.parametrize(
    "options",
    [{"activation": name} for name in ("identity", "relu", "logistic", "tanh", "leaky_relu", "elu", "gelu")]
    + [{"solver": "sgd", "momentum": momentum} for momentum in (0.0, 0.9)]
    + [{"schedule": "linear"}, {"hidden_layer_sizes": ()}, {"numeric_embedding": "periodic"}],
    ids=str,
)
def test_each_option_learns_digits(options):
    mlp = DeepMLPClassifier(64, max_iter=40, n_members=1, random_state=0).set_params(**options)
    assert mlp.fit(DIGITS[::2], LABELS[::2]).score(DIGITS[1::2], LABELS[1::2]) > 0.9


def test_the_weights_mean_what_they_do_in_mlpclassifier():
    X = DIGITS / 16
    ours = DeepMLPClassifier((40, 33), activation="relu", numeric_embedding=None, n_members=1, max_iter=3)
    ours.set_params(linear_path=False).fit(X, LABELS)
    theirs = MLPClassifier((40, 33)).partial_fit(X, LABELS, classes=range(10))
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    first, last = ours.layer_outputs(X)
    assert_allclose(first, np.maximum(X @ ours.coefs_[0] + ours.intercepts_[0], 0), atol=1e-5)
    assert_array_equal(last, ours.transform(X))


def test_an_ensemble_averages_its_members_and_transforms_by_the_first(blobs):
    mlp = DeepMLPClassifier((8,), n_members=3, max_iter=3, early_stopping=False).fit(*blobs)
    together, features, alone = mlp.predict_proba(blobs[0]), mlp.transform(blobs[0]), []
    for member in mlp.members_[::-1]:
        mlp.members_ = [member]
        alone.append(mlp.predict_proba(blobs[0]))
    assert not np.allclose(alone[0], alone[1])
    assert_allclose(together, np.mean(alone, axis=0))
    assert_array_equal(features, mlp.transform(blobs[0]))


def test_labels_are_independent_sigmoids(classifier):
    classifier.set_params(**{"pool_size": 1} if hasattr(classifier, "pool_size") else {})  # each label has a column
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = (X > 0.3).astype(int)
    classifier.set_params(max_iter=60, learning_rate=0.03).fit(X, sparse.csr_array(y))
    none, every = classifier.predict_proba([[-2, -2, -2], [2, 2, 2]])
    assert none.max() < 0.2
    assert every.min() > 0.8
    assert classifier.score(X, y) > 0.8


def test_several_classifications_share_a_network(classifier):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.column_stack(
        [np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])], np.where(X[:, 1] > 0, "up", "down")]
    )
    classifier.set_params(max_iter=60, learning_rate=0.03).fit(X, y).partial_fit(X[:1], y[:1])
    assert [each.shape for each in classifier.predict_proba(X)] == [(600, 3), (600, 2)]
    assert classifier.score(X, y) > 0.85


@pytest.mark.parametrize("kind", [DeepMLPRegressor, DBNRegressor])
def test_several_targets_of_any_scale_are_learnt(kind):
    X, y = datasets.make_friedman1(1000, 5, random_state=0)
    X, y = (X * 100).astype("f4"), np.column_stack([y + 1e9, 1e-6 * X[:, 0]])
    assert kind((64,), learning_rate=0.02, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


@pytest.mark.parametrize(
    ("options", "statistic"),
    [
        ({"loss": "squared_error"}, 1.0),
        ({"loss": "poisson"}, 1.0),
        ({"loss": "absolute_error"}, stats.expon.median()),
        ({"loss": "quantile", "quantile": 0.9}, stats.expon.ppf(0.9)),
    ],
)
def test_each_loss_predicts_its_statistic(options, statistic):
    X = np.arange(6000)[:, None] % 2
    y = np.random.default_rng(0).exponential(100 + 200 * X[:, 0])
    mlp = DeepMLPRegressor((16,), max_iter=20, random_state=0, **options).fit(X, y)
    assert_allclose(mlp.predict([[0], [1]]), statistic * np.array([100, 300]), rtol=0.08)


def test_rbm_features_of_raw_iris_are_useful_and_bernoulli_units_refuse_it():
    X, y = datasets.load_iris(return_X_y=True)
    assert cross_val_score(make_pipeline(RBMTransformer(random_state=0), LogisticRegression()), X, y).mean() > 0.9
    with pytest.raises(ValueError, match=r"from 0\.1 to 7\.9"):
        RBMTransformer(visible="bernoulli").fit(X)


def test_a_wide_gaussian_rbm_is_stable():
    X, y = datasets.make_blobs(600, 20, centers=4, cluster_std=8, random_state=0)
    X[:, 3] = 7
    rbm = RBMTransformer(1000, random_state=0).fit(X)
    assert rbm.settings_["visible"] == "gaussian"
    assert cross_val_score(LogisticRegression(max_iter=1000), rbm.transform(X), y).mean() > 0.9


def test_rbm_features_of_very_sparse_rows_vary():
    X = sparse.random_array((500, 5000), density=0.002, rng=0, format="csr") > 0
    rbm = RBMTransformer(32, max_iter=5, random_state=0).fit(X)
    assert expit(rbm.intercept_visible_).mean() < 0.005
    assert len(np.unique(rbm.transform(X), axis=0)) > 490
    assert rbm.transform(X).max() < 0.99


@pytest.mark.parametrize(
    "options", [{"algorithm": "pcd"}, {"algorithm": "cd", "k": 3}, {"momentum": 0.9, "alpha": 1e-4}], ids=str
)
def test_the_rbm_models_digits_as_well_as_bernoullirbm_and_shares_its_layout(options):
    X = (DIGITS > 7) * 1.0
    ours, theirs = (
        RBMTransformer(64, random_state=0, **options).fit(X),
        BernoulliRBM(64, n_iter=20, random_state=0).fit(X),
    )
    target = theirs.score_samples(X).mean()
    for name in "components_", "intercept_hidden_", "intercept_visible_":
        setattr(theirs, name, getattr(ours, name))
    assert theirs.score_samples(X).mean() > 1.05 * target
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    assert abs(ours.inverse_transform(ours.transform(X)) - X).mean() < 0.15


@pytest.mark.parametrize("options", [{}, {"tied_weights": True}, {"pretrainer": None}], ids=str)
def test_the_autoencoder_beats_pca_on_new_rows(options):
    X, X_test = train_test_split(DIGITS, random_state=0)
    ours, pca = (
        ((model.fit(X).inverse_transform(model.transform(X_test)) - X_test) ** 2).mean()
        for model in (StackedAutoencoder(6, random_state=0, **options), PCA(6))
    )
    assert ours < 0.85 * pca


def test_a_denoising_autoencoder_restores_masked_rows():
    masked = DIGITS * (np.random.default_rng(0).random(DIGITS.shape) > 0.3) / 0.7
    plain, denoising = (
        ((model.fit(DIGITS).inverse_transform(model.transform(masked)) - DIGITS) ** 2).mean()
        for model in (StackedAutoencoder(max_iter=30, corruption=corruption, random_state=0) for corruption in (0, 0.3))
    )
    assert denoising < 0.7 * plain


def test_pretraining_gives_the_autoencoder_a_head_start():
    stacked, plain = (
        StackedAutoencoder(8, hidden_layer_sizes=(64, 32), pretrain_iter=epochs, max_iter=1, random_state=0).fit(DIGITS)
        for epochs in (20, 0)
    )
    assert stacked.loss_curve_[0] < 0.7 * plain.loss_curve_[0]


@pytest.mark.parametrize("pretrainer", ["rbm", "autoencoder"])
def test_a_head_on_pretrained_layers_beats_one_on_random_layers(pretrainer):
    dbn = DBNClassifier(
        (64, 32),
        pretrainer=pretrainer,
        finetune="head",
        learning_rate=0.03,
        max_iter=10,
        linear_path=False,
        random_state=0,
    )
    untrained = dbn.set_params(pretrain_iter=0).fit(DIGITS, LABELS).score(DIGITS, LABELS)
    assert dbn.set_params(pretrain_iter=30).fit(DIGITS, LABELS).score(DIGITS, LABELS) > max(0.85, untrained + 0.05)
    features = dbn.transform(DIGITS)
    assert_array_equal(dbn.partial_fit(DIGITS, LABELS).transform(DIGITS), features)


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()], ids=str)
def test_default_rbm_features_beat_the_pixels(scaler):
    def accuracy(step):
        pipeline = make_pipeline(step, scaler, LogisticRegression(max_iter=2000, tol=1e-3))
        return cross_val_score(pipeline, *datasets.load_digits(return_X_y=True), cv=3).mean()

    assert accuracy(RBMTransformer(random_state=0)) > accuracy("passthrough") + 0.01
