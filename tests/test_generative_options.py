"""Each option of the RBM and the autoencoder does what it is for."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from skdeep import RBMTransformer, StackedAutoencoder

X, y = load_digits(return_X_y=True)
BITS = X > 7


@pytest.mark.parametrize("data", [(X, y), load_wine(return_X_y=True)], ids=["pixels", "measurements"])
@pytest.mark.parametrize("hidden", ["rectified", "gaussian"])
def test_other_hidden_units_learn_useful_features(hidden, data):
    rbm = RBMTransformer(32, hidden=hidden, random_state=0).fit(data[0])
    features = rbm.transform(data[0])
    assert (features.min() == 0) == (hidden == "rectified")
    assert rbm.score(data[0]) > RBMTransformer(32, hidden=hidden, max_iter=1, random_state=0).fit(data[0]).score(
        data[0]
    )
    assert (
        LogisticRegression(max_iter=500)
        .fit(scale(features)[::2], data[1][::2])
        .score(scale(features)[1::2], data[1][1::2])
        > 0.85
    )


def test_centring_learns_an_inverted_image_as_well():
    def gap(centered):
        plain, inverted = (
            RBMTransformer(16, centered=centered, random_state=0).fit(x).log_likelihood(x).mean()
            for x in (X > 13, X <= 13)
        )
        return abs(plain - inverted)

    assert gap(True) < 0.15 < gap(False)


@pytest.mark.parametrize("target", [0.05, 0.2])
@pytest.mark.parametrize("kind", [RBMTransformer, StackedAutoencoder])
def test_sparsity_is_reached(kind, target):
    features = kind(48, sparsity=target, max_iter=30, random_state=0).fit_transform(X)
    assert features.mean(axis=0) == pytest.approx(target, rel=0.3)
    assert (
        LogisticRegression(max_iter=500).fit(scale(features)[::2], y[::2]).score(scale(features)[1::2], y[1::2]) > 0.88
    )


def test_the_free_energy_gap_shows_overfitting():
    rbm = RBMTransformer(64, max_iter=150, random_state=0).fit(BITS[:60], X_val=BITS[60:400])
    assert len(rbm.free_energy_gap_) == 150
    assert rbm.free_energy_gap_[-1] > rbm.free_energy_gap_[0] + 5
    assert rbm.free_energy_gap_[-1] == pytest.approx(
        rbm.free_energy(BITS[60:400]).mean() - rbm.free_energy(BITS[:60]).mean()
    )


def test_contraction_steadies_the_code():
    step = np.random.default_rng(0).normal(0, 0.1, X.shape)
    plain, contracted = (
        ((model.fit(X).transform(X + step) - model.transform(X)) ** 2).mean()
        for model in (
            StackedAutoencoder(code_activation="logistic", contraction=c, max_iter=20, random_state=0) for c in (0, 1)
        )
    )
    assert contracted < 0.3 * plain


def test_gaussian_corruption_teaches_denoising():
    noisy = X + np.random.default_rng(0).normal(0, 8, X.shape)
    plain, denoising = (
        ((model.fit(X).inverse_transform(model.transform(noisy)) - X) ** 2).mean()
        for model in (StackedAutoencoder(noise="gaussian", corruption=c, max_iter=20, random_state=0) for c in (0, 0.5))
    )
    assert denoising < 0.7 * plain


@pytest.mark.parametrize("options", [{}, {"tied_weights": True}, {"hidden_layer_sizes": ()}], ids=str)
def test_unrolled_rbms_already_reconstruct(options):
    model = StackedAutoencoder(10, hidden_layer_sizes=(64,), pretrainer="rbm", pretrain_iter=30, random_state=0)
    model.set_params(max_iter=1, learning_rate=1e-9, **options).fit(X)
    assert -model.score(X) < 0.7 * (X / 16).var(axis=0).sum()


@pytest.mark.parametrize(
    "model",
    [
        RBMTransformer(hidden="gaussian", sparsity=0.1),
        StackedAutoencoder(code_activation="identity", sparsity=0.1),
        StackedAutoencoder(corruption=1.5),
    ],
    ids=str,
)
def test_options_that_cannot_work_are_refused(model):
    with pytest.raises(ValueError, match=r"sparsity needs|corruption must"):
        model.fit(X)
