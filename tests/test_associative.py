"""The Hopfield network and the Boltzmann machine, against their definitions and exact enumeration."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from scipy.special import expit, logsumexp
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from test_inputs import FORMS
from test_sklearn import expected_failures
from test_storage import through_a_memory_map, through_pickle, through_skops

from skdeep import BoltzmannMachine, DBNClassifier, HopfieldNetwork, plot, to_onnx
from skdeep.search import search_space

RULES = ["hebbian", "projection"]
SMALL = [*map(HopfieldNetwork, RULES), BoltzmannMachine(3, max_iter=3, random_state=0)]
overfull = pytest.mark.filterwarnings("ignore:.*Store (fewer|at most)")


@pytest.fixture(params=SMALL, ids=[*RULES, "boltzmann"])
def memory(request):
    return clone(request.param)


def patterns(n, width, seed=0):
    return np.random.default_rng(seed).choice([-1.0, 1.0], (n, width))


def damage(X, share):
    return np.where(np.random.default_rng(1).random(X.shape) < share, -X, X)


# What both promise


@pytest.mark.filterwarnings("default", "ignore:.*Store (fewer|at most)")
@estimator_checks.parametrize_with_checks(
    [*SMALL, BoltzmannMachine(0, max_iter=3)], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@overfull
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_feature_names_and_output_containers(memory):
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform_pandas,
    ):
        check(type(memory).__name__, memory)


def test_every_parameter_is_checked_and_every_attribute_documented(memory):
    X = patterns(3, 30)
    for name in memory.get_params():
        with pytest.raises(ValueError, match=f"The '{name}' parameter"):
            clone(memory).set_params(**{name: "nonsense"}).fit(X)
    documented = type(memory).__doc__.partition("Attributes")[2]
    assert [name for name in vars(memory.fit(X)) if name.endswith("_") and name not in documented] == []


def test_every_form_of_a_table_gives_the_same_model(memory):
    X, probes = (patterns(3, 30) > 0) * 1.0, (patterns(8, 30, seed=1) > 0) * 1.0
    probes[2] = 0
    expected = memory.fit(X).transform(probes)
    for form in *FORMS, lambda X: X > 0, lambda X: pl.DataFrame(X > 0):
        assert_allclose(memory.fit(form(X)).transform(form(probes)), expected, atol=1e-6, err_msg=repr(form(X)))


def test_a_rows_output_does_not_depend_on_its_neighbours(memory):
    probes = patterns(40, 30, seed=1)
    together = memory.fit(patterns(4, 30)).transform(probes)
    assert_array_equal(memory.transform(probes[::-1])[::-1], together)
    assert_array_equal(np.vstack([memory.transform(row[None]) for row in probes]), together)


@pytest.mark.parametrize("reload", [through_pickle, through_a_memory_map, through_skops])
def test_saving_between_calls_changes_nothing(memory, reload, tmp_path):
    X = patterns(6, 100)
    loaded = reload(memory.partial_fit(X[:5]), tmp_path / "model")
    assert_array_equal(loaded.transform(damage(X, 0.2)), memory.transform(damage(X, 0.2)))
    assert_array_equal(loaded.partial_fit(X[5:]).weights_, memory.partial_fit(X[5:]).weights_)


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_failed_fit_leaves_the_previous_model(memory, call):
    X = patterns(3, 30)
    before = pickle.dumps(memory.fit(X))
    X[1, 2] = np.inf
    for table in X, sparse.csr_array(X):
        with pytest.raises(ValueError, match=r"'x2' .* infinity"):
            getattr(memory, call)(table)
    assert pickle.dumps(memory) == before


def test_too_many_columns_are_refused(memory):
    with pytest.raises(ValueError, match="the limit is"):
        memory.fit(sparse.eye_array(50, 20_000))


def test_the_tools_that_cannot_serve_them_say_so(memory):
    memory.fit(X := patterns(3, 30))
    for model in memory, make_pipeline(memory):
        with pytest.raises(ValueError, match=r"no search space|none that can be searched"):
            search_space(model)
        with pytest.raises(TypeError, match=f"{type(memory).__name__} cannot be exported"):
            to_onnx(model)
    with pytest.raises(TypeError, match=type(memory).__name__):
        plot.reconstructions(memory, X)
    with pytest.raises(ValueError, match="pretrainer"):
        DBNClassifier(pretrainer=FrozenEstimator(memory)).fit(X, [0, 1, 1])


# The Hopfield network


def test_the_weights_follow_their_rules():
    X = patterns(5, 60)
    for rule, expected in zip(RULES, [sum(np.outer(x, x) for x in X) / 60, np.linalg.pinv(X) @ X], strict=True):
        assert_allclose(HopfieldNetwork(rule).fit(X).weights_, expected - np.diag(np.diag(expected)), atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_storing_patterns_one_by_one_equals_storing_them_together(rule):
    X, streamed = patterns(5, 90)[[0, 1, 2, 1, 3, 4]], HopfieldNetwork(rule)
    for row in X:
        streamed.partial_fit(row[None])
    assert streamed.n_patterns_ == 6
    assert_allclose(streamed.weights_, HopfieldNetwork(rule).fit(X).weights_, atol=1e-12)
    with pytest.raises(ValueError, match="rule changed"):
        streamed.set_params(rule=RULES[rule == "hebbian"]).partial_fit(X)


@overfull
def test_the_hebbian_rule_holds_about_014_patterns_a_unit():
    def retained(load):
        X = patterns(int(1000 * load), 1000)
        return np.mean((HopfieldNetwork("hebbian").fit(X).transform(X[:60]) == X[:60]).mean(axis=1) > 0.95)

    # A network of finite size loses them gradually, and somewhat later.
    assert retained(0.12) > 0.95
    assert retained(0.14) > 0.8
    assert retained(0.2) < 0.15


@overfull
@pytest.mark.parametrize("rule", RULES)
def test_recall_changes_one_unit_at_a_time_and_the_energy_never_rises(rule):
    memory, probes = HopfieldNetwork(rule).fit(patterns(12, 50)), patterns(30, 50, seed=1)
    probes[:10, :20] = np.nan
    path = np.array(list(memory.staged_transform(probes)))
    states, energies = np.nan_to_num(path), np.array([memory.energy(stage) for stage in path])
    assert_array_equal(path[0], probes)
    assert_array_equal(path[-1], memory.transform(probes))
    assert_allclose(energies, -np.einsum("tri,ij,trj->tr", states, memory.weights_, states) / 2, atol=1e-9)
    assert (np.diff(states, axis=0) != 0).sum(axis=2).max() == 1
    assert np.diff(energies, axis=0).max() < 1e-9
    for state, energy in zip(path[-1], energies[-1], strict=True):  # no single flip does better
        assert memory.energy(state * (1 - 2 * np.eye(50))).min() > energy - 1e-9


@pytest.mark.parametrize("rule", ["hebbian", "projection"])
def test_recall_follows_a_naive_descent(rule, rng):
    network = HopfieldNetwork(rule=rule).fit(rng.choice([-1, 1], (8, 301)))
    starts = rng.choice([-1.0, 0.0, 1.0], (6, 301), p=[0.3, 0.4, 0.3]) * [[1], [1], [1], [0], [1], [1]]
    for state, recalled in zip(starts, network.transform(np.where(starts, starts, np.nan)), strict=True):
        while True:
            fields = (network.weights_ @ state).round(9)
            gains = (state == 0) * (1 + abs(fields)) if 0 in state else -state * fields
            if gains.max() <= 0:
                break
            state[gains.argmax()] = 1 if fields[gains.argmax()] > 0 else -1
        assert_array_equal(recalled, state)


def test_the_projection_rule_holds_many_more_patterns_and_similar_ones():
    X = patterns(80, 200)
    assert (HopfieldNetwork().fit(X).transform(damage(X, 0.1)) == X).all(axis=1).mean() > 0.95
    digits = (load_digits().data[:10] > 8) * 1.0
    assert_array_equal(HopfieldNetwork().fit(digits).transform(digits), digits)
    with pytest.warns(UserWarning, match="too alike"):
        assert (HopfieldNetwork("hebbian").fit(digits).transform(digits) != digits).any(axis=1).all()
    with pytest.warns(UserWarning, match="Store at most 20"):
        HopfieldNetwork().fit(X[:21, :40])


@pytest.mark.parametrize("levels", [(0, 1), (-1, 1), (0, 255), (3, 4)])
def test_recall_answers_in_the_users_levels_and_fills_unknown_cells(levels):
    X = np.where(patterns(5, 100) > 0, levels[1], levels[0])
    memory = HopfieldNetwork().fit(X)
    for unknown in np.nan, np.mean(levels):
        assert_array_equal(memory.transform(np.where(np.arange(100) < 70, unknown, X)), X)
    assert_array_equal(memory.transform(X + 0.4 * np.ptp(levels) * patterns(5, 100, seed=1)), X)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("stored/hopfield/*.pickle")), ids=lambda p: p.stem)
def test_networks_in_every_format_still_open(path):
    """Each file is a pickled ``HopfieldNetwork().fit(np.eye(3, 16))``."""
    stored, X = pickle.loads(path.read_bytes()), np.eye(4, 16)
    assert_array_equal(stored.transform(X[:3]), X[:3])
    assert_allclose(stored.partial_fit(X[3:]).weights_, HopfieldNetwork().fit(X).weights_, atol=1e-12)
    assert vars(stored).keys() == vars(clone(stored).fit(X)).keys()


def test_lopsided_weights_are_refused_since_recall_might_never_end():
    memory = HopfieldNetwork().fit([[0, 1]])
    memory.weights_[:] = [[0, 1], [-1, 0]]
    with pytest.raises(ValueError, match="must be symmetric"):
        memory.transform([[1, 1]])


def test_patterns_need_two_levels_of_numbers():
    with pytest.raises(ValueError, match="only 1"):
        HopfieldNetwork().fit(np.ones((2, 9)))
    with pytest.raises(ValueError, match="Column 'odd'"):
        HopfieldNetwork().fit(pd.DataFrame({"fine": [0, 1], "odd": ["on", "off"]}))


# The Boltzmann machine


def all_states(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def exact_distribution(weights, biases, n_visible):
    """Over the visible states, in the order of `all_states`."""
    s = all_states(len(biases))
    logs = np.einsum("si,ij,sj->s", s, np.triu(weights), s) + s @ biases
    return np.exp(logs - logsumexp(logs)).reshape(2**n_visible, -1).sum(axis=1)


def learnt_distribution(machine):
    return exact_distribution(machine.weights_, machine.intercept_, machine.n_features_in_)


def random_machine(n_visible, n_hidden):
    rng, n = np.random.default_rng(0), n_visible + n_hidden
    machine = BoltzmannMachine(n_hidden, max_iter=1, random_state=0).fit(all_states(n_visible))
    upper = np.triu(rng.normal(0, 1.2, (n, n)), 1)
    machine.weights_ = upper + upper.T
    machine.intercept_ = rng.normal(0, 0.5, n) - machine.weights_.sum(axis=0) / 2
    return machine


@pytest.mark.parametrize("n_hidden", [0, 3])
def test_samples_and_likelihoods_match_exact_enumeration(n_hidden):
    machine = random_machine(4, n_hidden)
    exact, samples = learnt_distribution(machine), machine.sample(20_000, n_steps=60)
    assert_allclose(np.exp(machine.log_likelihood(all_states(4))), exact, rtol=1e-4)
    assert stats.chisquare(np.bincount((samples @ [8, 4, 2, 1]).astype(int)), 20_000 * exact).pvalue > 0.01
    assert_allclose(machine.sample(5000, n_steps=60, smooth=True).mean(axis=0), exact @ all_states(4), atol=0.02)


def test_without_hidden_units_it_finds_the_likeliest_weights():
    states, (i, j) = all_states(5), np.triu_indices(5, 1)
    rng = np.random.default_rng(0)
    X = states[rng.choice(32, 3000, p=rng.dirichlet(np.full(32, 0.5)))]
    features, observed = (np.hstack([s[:, i] * s[:, j], s]) for s in (states, X))
    best = optimize.minimize(lambda w: logsumexp(features @ w) - observed.mean(axis=0) @ w, np.zeros(15)).x
    machine = BoltzmannMachine(0, random_state=0).fit(X)
    assert_allclose(machine.weights_[i, j], best[:10], atol=0.1)
    assert abs(learnt_distribution(machine) - np.exp(features @ best - logsumexp(features @ best))).sum() < 0.03


def test_hidden_units_learn_parity_which_pairs_cannot():
    states = all_states(3)
    counts = np.where(states.sum(axis=1) % 2, 45, 5)
    X, target = states.repeat(counts, axis=0), counts / counts.sum()
    pairs, hidden = (BoltzmannMachine(n, max_iter=1000, random_state=0).fit(X) for n in (0, 6))
    assert_allclose(learnt_distribution(pairs), 1 / 8, atol=0.02)
    assert abs(learnt_distribution(hidden) - target).sum() / 2 < 0.05


def test_weights_count_as_frequencies():
    target = learnt_distribution(random_machine(4, 0))
    X, weights = np.tile(all_states(4), (20, 1)), np.tile(target, 20)
    machine = BoltzmannMachine(2, random_state=0).fit(X, sample_weight=weights)
    assert abs(learnt_distribution(machine) - target).sum() / 2 < 0.03


def test_the_features_solve_the_mean_field_equations():
    v, machine = all_states(4), random_machine(4, 0)
    assert_allclose(machine.transform(v), expit(v @ machine.weights_ + machine.intercept_), atol=1e-6)
    h = (machine := random_machine(4, 3)).transform(v)
    assert_allclose(h, expit(np.hstack([v, h]) @ machine.weights_ + machine.intercept_)[:, 4:], atol=1e-4)


def test_threads_change_no_result_and_the_weights_stay_symmetric():
    X, weights = load_digits().data[:300], np.linspace(1, 3, 300)
    one, two = (BoltzmannMachine(40, max_iter=2, n_threads=n, random_state=0).fit(X, None, weights) for n in (1, 2))
    assert_array_equal(one.weights_, two.weights_)
    assert_array_equal(one.weights_, one.weights_.T)
    assert one.weights_[64:, 64:].any()
    assert not one.weights_.diagonal().any()
    with pytest.raises(ValueError, match="at most 24 units"):
        one.log_likelihood(X)
    one.weights_[0, 1] += 1
    with pytest.raises(ValueError, match="symmetric"):
        one.sample()


def test_raw_measurements_give_useful_features():
    X, y = load_iris(return_X_y=True)
    features = BoltzmannMachine(8, random_state=0).fit_transform(X * [1e-3, 1, 1e3, 1e6])
    assert cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), features, y).mean() > 0.9
    with pytest.raises(ValueError, match=r"ranges from 0\.1 to 7\.9"):
        BoltzmannMachine(preprocessing=None).fit(X)


def test_samples_come_in_the_users_units_and_categories():
    frame = pd.DataFrame({"sign": [-1, 1] * 50, "side": ["left", "right"] * 50, "level": [5, 7, None, 7] * 25})
    rows = BoltzmannMachine(2, random_state=0).fit(frame).sample(300, n_steps=100)
    assert (set(rows.sign), set(rows.level)) == ({-1, 1}, {5, 7})
    assert np.mean((rows.sign > 0) == (rows.side == "right")) > 0.95


def test_signs_give_the_same_machine_as_zeros_and_ones_even_if_a_column_is_constant_at_first():
    X = patterns(12, 30)
    signs, bits = (BoltzmannMachine(3, random_state=0).partial_fit(x[:2]).partial_fit(x[2:]) for x in (X, X > 0))
    assert_array_equal(signs.weights_, bits.weights_)
    assert np.isfinite(signs.partial_fit(100 * X).loss_curve_).all()


def test_training_resumes_and_refuses_what_does_not_fit():
    X = (load_digits().data[:200] > 8) * 1.0
    machine = BoltzmannMachine(4, max_iter=3, warm_start=True, random_state=0).fit(X).fit(X).partial_fit(X[:1])
    assert machine.n_iter_ == 7
    assert machine.loss_curve_[5] < machine.loss_curve_[0]
    with pytest.raises(ValueError, match="from 0 to 255"):
        machine.partial_fit(255 * X)
    with pytest.raises(ValueError, match="n_components changed"):
        machine.set_params(n_components=5).fit(X)
    before = machine.weights_.copy()
    with pytest.raises(ValueError, match="diverged"):
        machine.set_params(n_components=4, learning_rate=1e30).partial_fit(X)
    assert_array_equal(machine.weights_, before)


@pytest.mark.parametrize("n_hidden", [0, 4])
def test_a_boltzmann_machine_can_be_drawn(n_hidden):
    X = load_digits().data[:60]
    machine, axes = BoltzmannMachine(n_hidden, max_iter=2, random_state=0).fit(X), Figure().subplots(1, 4)
    shown = plot.weights(machine, n_units=64, ax=axes[0]).values_["Layer 1"]
    assert_array_equal(shown, machine.weights_[-n_hidden:, :64])
    assert_array_equal(plot.training_curves(machine, ax=axes[1]).values_["Training"], machine.loss_curve_)
    assert plot.samples(machine, ax=axes[2]).values_["Samples"].shape[1] == 64
    assert len(plot.representations(machine, X, ax=axes[3]).values_) == 2


def test_a_draw_with_no_unit_or_several_on_gives_each_category_its_share():
    X = pd.DataFrame({"colour": ["red", "green", "blue"] * 100})
    rows = BoltzmannMachine(max_iter=1, learning_rate=1e-9, random_state=0).fit(X).sample(3000, n_steps=4)
    assert_allclose(rows.colour.value_counts(normalize=True, dropna=False), [1 / 3] * 3, atol=0.03)
