"""The estimators as members of scikit-learn's family."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import SMALL
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from skdeep import DBNClassifier, DeepMLPClassifier, Preprocessor, RBMTransformer

#: The checks that look at how well a model has learnt. The others need only a few epochs.
NEED_LEARNING = "_train", "check_class_weight_", "check_classifiers_classes", "check_classifiers_one_label"


def able_to_learn(model):
    settings = {"max_iter": 3, "learning_rate": 0.03, "n_members": 2, "n_threads": 1}
    return clone(model).set_params(**{name: value for name, value in settings.items() if name in model.get_params()})


def expected_failures(model):
    reason = "In minibatches, a weight of 2 is not the same as a row given twice."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason)


@pytest.mark.filterwarnings("default")
@estimator_checks.parametrize_with_checks(
    [*map(able_to_learn, SMALL), Preprocessor()], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    if any(name in check.func.__name__ for name in NEED_LEARNING):
        estimator = clone(estimator).set_params(max_iter=30)
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_feature_names_and_output_containers(model, check):
    model.set_params(max_iter=1, **({"early_stopping": False} if "early_stopping" in model.get_params() else {}))
    getattr(estimator_checks, check)(type(model).__name__, model)


def test_help_and_the_html_repr_show_every_parameter(model, blobs):
    html = model.fit(*blobs)._repr_html_()
    for name in model.get_params():
        assert name in inspect.signature(type(model)).parameters
        assert f"\n{name} : " in type(model).__doc__
        assert name in html


def test_every_fitted_attribute_is_documented(model, blobs):
    documented = type(model).__doc__.partition("Attributes")[2]
    assert [name for name in vars(model.fit(*blobs)) if name.endswith("_") and name not in documented] == []


def test_a_parallel_search_equals_a_serial_one(blobs):
    pipeline = Pipeline([("rbm", RBMTransformer(max_iter=3, random_state=0)), ("linear", LogisticRegression())])
    serial, parallel = (
        GridSearchCV(pipeline, {"rbm__n_components": [4, 9]}, scoring="neg_log_loss", n_jobs=n_jobs).fit(*blobs)
        for n_jobs in (1, 2)
    )
    assert_array_equal(serial.cv_results_["mean_test_score"], parallel.cv_results_["mean_test_score"])


def test_a_pretrainer_takes_nested_parameters(blobs):
    dbn = DBNClassifier((5, 4), pretrainer=RBMTransformer(), max_iter=1).set_params(pretrainer__max_iter=3).fit(*blobs)
    assert [len(curve) for curve in dbn.pretraining_curves_] == [3, 3]
    assert not hasattr(dbn.pretrainer, "components_")


def test_a_pipeline_routes_and_scales_the_validation_set(blobs):
    (X, y), mlp = blobs, DeepMLPClassifier((8,), max_iter=3, random_state=0)
    scaled = StandardScaler().fit_transform(X)
    expected = clone(mlp).fit(scaled, y, X_val=scaled[:40], y_val=y[:40]).validation_scores_
    steps = [("scale", StandardScaler()), ("mlp", mlp)]
    with sklearn.config_context(enable_metadata_routing=True):
        Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=X[:40], y_val=y[:40])
        assert mlp.validation_scores_ == expected
        with pytest.raises(ValueError, match="transform_input"):
            Pipeline(steps, transform_input=None).fit(X, y, X_val=X[:40], y_val=y[:40])


def test_a_search_routes_groups_and_weights(blobs):
    (X, y), groups, weights = blobs, np.arange(150) % 10, np.linspace(1, 2, 150)
    mlp = DeepMLPClassifier((8,), max_iter=3, n_members=2, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        mlp.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = GridSearchCV(mlp, {}, cv=GroupKFold(2)).fit(X, y, groups=groups, sample_weight=weights)
    assert_array_equal(search.predict_proba(X), mlp.fit(X, y, weights, groups=groups).predict_proba(X))


@pytest.mark.parametrize("routing", [False, True])
def test_a_callback_need_not_ask_for_the_weights(blobs, routing):
    names = []

    class Names(FitCallback):
        def on_fit_task_end(self, estimator, context):
            names.append(context.task_name)

    with sklearn.config_context(enable_metadata_routing=routing):
        RBMTransformer(3, max_iter=2).set_callbacks(Names()).fit(blobs[0], sample_weight=np.ones(150))
    assert names == ["epoch", "epoch", "RBMTransformer", "fit"]


def test_a_global_output_setting_leaves_the_encoding_alone(table_model, blobs):
    frame = pd.DataFrame({"number": blobs[0][:, 0], "text": blobs[1].astype(str)})
    expected = clone(table_model).fit_transform(frame, blobs[1])
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(table_model.fit_transform(frame, blobs[1]).to_numpy(), expected)
