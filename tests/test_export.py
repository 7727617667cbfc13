"""Exported models give the estimators' own results under onnxruntime."""

from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
import skl2onnx
from helpers import orders
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler, scale
from sklearn.svm import LinearSVC

from skdeep import DBNClassifier, DeepMLPClassifier, DeepMLPRegressor, Preprocessor, RBMTransformer
from skdeep._backends.operations import Activation
from skdeep.export import register_converters, to_onnx

QUICK = {"hidden_layer_sizes": (8,), "max_iter": 4, "random_state": 0, "early_stopping": False}
pytestmark = pytest.mark.filterwarnings("ignore:The columns .* are ignored as identifiers")


def run(exported, X):
    onnx.checker.check_model(exported, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options, ["CPUExecutionProvider"])
    inputs = session.get_inputs()
    if len(inputs) == 1:
        return session.run(None, {inputs[0].name: np.asarray(X)})
    types = {"tensor(double)": float, "tensor(float)": np.float32, "tensor(int64)": np.int64}
    feed = {
        each.name: column.astype(types[each.type]) if each.type in types else column.astype(object).fillna("")
        for each, (_, column) in zip(inputs, pd.DataFrame(X).items(), strict=True)
    }
    return session.run(None, {name: column.to_numpy()[:, None] for name, column in feed.items()})


def assert_matches(model, X, exported=None):
    results = run(exported or to_onnx(model), X)
    if is_classifier(model):
        assert_array_equal(results.pop(0), model.predict(X))
        expected = model.predict_proba(X)
    else:
        expected = model.predict(X).reshape(len(X), -1) if is_regressor(model) else model.transform(X)
    (result,) = results
    expected = expected.toarray() if sparse.issparse(expected) else expected
    assert result.shape == expected.shape
    assert_allclose(result, expected, rtol=0, atol=2e-5 * max(1, np.ptp(expected)), equal_nan=False)


def converted(model, X, **arguments):
    register_converters()
    return skl2onnx.to_onnx(model, X[:1], **arguments)


@pytest.fixture
def table():
    """Rows to fit, their labels, and rows with cells that the fit never saw."""
    rng, n = np.random.default_rng(0), 120
    frame = pd.DataFrame(
        {
            "town": rng.choice(np.array(["Århus", "nan", "東京", None], object), n),
            "time": 1e9 + rng.normal(size=n),
            "grade": pd.Categorical(rng.choice([1, 2, 30, np.nan], n)),
            "income": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(8, size=n)),
            "id": [f"row {i}" for i in range(n)],
            "owner": rng.random(n) < 0.5,
            "size": pd.Categorical(rng.choice(["S", "L"], n)),
        }
    )
    new = frame.astype({"grade": float, "size": object})
    new.loc[0, ["town", "grade", "size"]] = "Oslo", 7, "XL"
    new.loc[1, ["time", "size"]] = np.nan, None
    new.loc[2, "income"] = 1e300
    return frame, rng.integers(3, size=n), new


def test_every_estimator_matches(model, blobs):
    assert_matches(model.fit(*blobs), blobs[0])


def test_every_estimator_matches_on_a_raw_table(table_model, table):
    X, y, new = table
    assert_matches(table_model.fit(X, y), new)


def test_the_preprocessor_matches_to_the_last_bit(table):
    X, _, new = table
    preprocessor = Preprocessor().fit(X)
    assert_array_equal(run(to_onnx(preprocessor), new)[0], preprocessor.transform(new))


@pytest.mark.parametrize("kind", ["none", "stretched", "shared", "robust"])
def test_every_kind_of_scaling_matches(kind):
    unit = np.random.default_rng(0).random((60, 20))
    X = {"none": unit, "stretched": 0.5 + unit / 100, "shared": 255 * unit * (unit > 0.5), "robust": 1e9 + unit}[kind]
    X[::7, 3] = np.nan
    preprocessor = Preprocessor().fit(X)
    assert preprocessor.scaling_["kind"] == kind
    X[0], X[1] = np.nan, X[1] * 3
    assert_matches(preprocessor, X)


def test_no_preprocessing_and_sparse_training_data(blobs):
    X, y = blobs
    assert_matches(DeepMLPClassifier(preprocessing=None, n_members=1, **QUICK).fit(X / 100, y), X / 100)
    assert_matches(DeepMLPClassifier(n_members=1, **QUICK).fit(sparse.csr_array(X * (X > 0)), y), X)


def test_integer_categories_stay_in_the_one_matrix(blobs):
    X, y = blobs
    X[:, 2] = y
    model = DeepMLPRegressor(categorical_features=[2], n_members=1, **QUICK).fit(X, y)
    X[:2, 2] = 9, np.nan
    assert_matches(model, X)


def test_tables_without_numbers_and_from_polars(table):
    X, y, new = table
    names = ["town", "size"]
    frame = pl.DataFrame({name: X[name].astype(object).fillna("").tolist() for name in names})
    assert_matches(DeepMLPClassifier(n_members=1, **QUICK).fit(frame, y), new[names])


def test_integers_too_large_for_float64_are_fed_as_text():
    X = np.array([[2**60], [2**60 + 1]])
    preprocessor = Preprocessor(categorical_features=[0]).fit(X)
    assert_array_equal(run(to_onnx(preprocessor), X.astype(str))[0], np.eye(2))


def test_any_column_names_will_do(table):
    X, y, new = table
    X.columns = new.columns = ["label", "a b", "a_b", "", "2 (€)\n", "skdeep_Gather_0", "probabilities"]
    model = DeepMLPClassifier(n_members=1, **QUICK).fit(X, y)
    assert [each.name for each in to_onnx(model).graph.input][1:5] == ["a_b", "a_b1", "_", "_2_____"]
    assert_matches(model, new)


@pytest.mark.parametrize("activation", [each.name.lower() for each in Activation])
def test_every_activation_matches(activation, blobs):
    model = DeepMLPRegressor(activation=activation, n_members=1, **QUICK).fit(*blobs)
    model.coefs_[0] *= 3  # out to where the activations differ
    assert_matches(model, blobs[0])


@pytest.mark.parametrize("n_members", [1, 3])
@pytest.mark.parametrize("labels", [["no", "sí", "no"], [False, True, True], [7, -2, 2**40], [[0, 1], [1, 1], [1, 0]]])
def test_every_kind_of_label_matches(labels, n_members, blobs):
    X, y = blobs
    assert_matches(DeepMLPClassifier(n_members=n_members, **QUICK).fit(X, np.array(labels)[y]), X)


def test_several_targets_have_outputs_of_their_own(blobs):
    X, y = blobs
    targets = pd.DataFrame({"kind": np.array(["a", "b", "c"])[y], "large": 5 * (X[:, 0] > 0)})
    model = DeepMLPClassifier(n_members=2, **QUICK).fit(X, targets)
    results = run(to_onnx(model), X)
    assert [labels.tolist() for labels in results[::2]] == model.predict(X).T.tolist()
    assert_allclose(np.hstack(results[1::2]), np.hstack(model.predict_proba(X)), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "quantile"])
def test_every_loss_matches(loss, blobs):
    X, y = blobs
    assert_matches(DeepMLPRegressor(loss=loss, quantile=0.8, n_members=2, **QUICK).fit(X, np.c_[y, 9 * y**2]), X)


def test_a_target_with_a_large_offset_survives_float32_inputs(blobs):
    X, y = blobs[0].astype(np.float32), 1e9 + blobs[1]
    model = DeepMLPRegressor(n_members=1, **QUICK).fit(X, y)
    assert_matches(model, X, converted(model, X))


def test_every_estimator_converts_as_a_last_step(model, blobs):
    X, y = blobs[0].astype(np.float32), blobs[1]
    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    assert_matches(pipeline, X, converted(pipeline, X, target_opset=13))
    assert run(converted(pipeline, X), X)[-1].dtype == np.float32


def test_every_estimator_converts_as_a_middle_step(model, blobs):
    pipeline = make_pipeline(make_pipeline(StandardScaler(), model), "passthrough", LogisticRegression())
    assert_matches(pipeline.fit(*blobs), blobs[0])


def test_a_pipeline_that_starts_with_ours_takes_a_raw_table(table):
    X, y, new = table
    assert_matches(make_pipeline(Preprocessor(), RBMTransformer(4, max_iter=2, random_state=0), Ridge()).fit(X, y), new)


def test_later_steps_may_need_float32(blobs):
    steps = RBMTransformer(4, max_iter=2, random_state=0), SimpleImputer(), PolynomialFeatures(), Ridge()
    assert_matches(make_pipeline(*steps).fit(*blobs), blobs[0])


def test_a_last_step_may_lack_probabilities(blobs):
    pipeline = make_pipeline(Preprocessor(), LinearSVC(random_state=0)).fit(*blobs)
    assert_array_equal(run(to_onnx(pipeline), blobs[0])[0], pipeline.predict(blobs[0]))


def test_skl2onnx_converts_ours_after_a_column_transformer_and_on_a_frame(table):
    X, y = table[0][["size", "income", "grade"]].astype({"size": object, "grade": float}).fillna(0), table[1]
    columns = make_column_transformer((StandardScaler(), ["income", "grade"]), (OneHotEncoder(), ["size"]))
    model = DeepMLPClassifier(n_members=1, **QUICK)
    for whole in make_pipeline(columns, model), model:
        assert_matches(whole.fit(X, y), X, converted(whole, X))
    with pytest.raises(ValueError, match=r"selects columns by name\. .*register_converters"):
        to_onnx(make_pipeline(columns, model).fit(X, y))


@pytest.mark.parametrize("cls", [DeepMLPClassifier, DeepMLPRegressor])
def test_predictions_are_never_passed_on_as_features(cls, blobs):
    X, y = blobs
    step = cls(n_members=1, **QUICK)
    for pipeline in make_pipeline(step, Ridge()), make_pipeline(make_union(step, StandardScaler()), Ridge()):
        with pytest.raises(ValueError, match="acts as a transformer"):
            converted(pipeline.fit(X, y), X)
        assert_matches(pipeline, X, converted(pipeline, X, options={cls: {"transform": True}}))


@pytest.mark.parametrize(("n_classes", "n_members"), [(2, 1), (2, 2), (3, 1), (3, 2)])
def test_a_calibrated_model_converts_in_float32(n_classes, n_members, blobs):
    X, y = blobs[0].astype(np.float32), blobs[1] % n_classes
    model = CalibratedClassifierCV(DeepMLPClassifier(n_members=n_members, **QUICK), cv=2).fit(X, y)
    assert_matches(model, X, converted(model, X, options={"zipmap": False}))


@pytest.mark.parametrize("n_members", [1, 2])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_raw_scores_are_the_decision_function(n_classes, n_members, blobs):
    X, y = blobs[0], blobs[1] % n_classes
    model = DeepMLPClassifier(n_members=n_members, **QUICK).fit(X, y)
    scores, expected = run(converted(model, X, options={"raw_scores": True}), X)[1], model.decision_function(X)
    assert_allclose(scores, np.c_[-expected, expected] if n_classes == 2 else expected, atol=1e-4)


def test_ours_convert_inside_ensembles(blobs):
    X, y = blobs[0].astype(np.float32), blobs[1]
    stack = StackingClassifier([("dbn", DBNClassifier(pretrain_iter=1, **QUICK))], cv=2).fit(X, y)
    assert_matches(stack, X, converted(stack, X, options={"zipmap": False}))
    vote = VotingRegressor([("mlp", DeepMLPRegressor(n_members=1, **QUICK)), ("ridge", Ridge(1e3))]).fit(X, y)
    assert_matches(vote, X, converted(vote, X))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([("X", DoubleTensorType([None, 3]))], "2 columns in all"),
        ([("X", StringTensorType([None, 2]))], "'a' holds numbers"),
        ([("X", FloatTensorType([None, 2]))], "'b' has categories that an input of float32 cannot hold"),
        ([("b", DoubleTensorType([None, 1])), ("a", DoubleTensorType([None, 1]))], "order of the columns"),
    ],
)
def test_inputs_that_do_not_suit_the_model_are_refused(inputs, message):
    preprocessor = Preprocessor(categorical_features=["b"]).fit(pd.DataFrame({"a": [1, 2], "b": [2**24, 2**24 + 1]}))
    register_converters()
    with pytest.raises(ValueError, match=message):
        skl2onnx.convert_sklearn(preprocessor, initial_types=inputs)


def test_what_cannot_be_exported_is_refused(blobs, monkeypatch):
    X, y = blobs
    model = DeepMLPClassifier(n_members=1, **QUICK)
    with pytest.raises(NotFittedError):
        to_onnx(model)
    with pytest.raises(TypeError, match="Got Ridge"):
        to_onnx(Ridge().fit(X, y))
    with pytest.raises(ValueError, match="has the category b'a'"):
        to_onnx(Preprocessor().fit(np.array([[b"a"], [b"b"]], object)))
    with pytest.raises(ValueError, match="strings or 64-bit integers"):
        to_onnx(model.fit(X, y.astype(np.uint64) + 2**63))
    with pytest.raises(ValueError, match="target_opset=13"):
        converted(model.fit(X, y), X, target_opset=12)
    with pytest.raises(RuntimeError, match="a matrix of numbers"):
        to_onnx(make_pipeline(OneHotEncoder(), model).fit(y.astype(str)[:, None], y))

    class Novel(NamedTuple):
        width: int

    monkeypatch.setattr(model, "_member_layers", lambda: [[Novel(3)]])
    with pytest.raises(NotImplementedError, match="A Novel layer"):
        to_onnx(model)


def in_seconds(X):
    """As the export takes dates and durations."""
    times = X.select_dtypes(["datetime", "timedelta"])
    return X.assign(
        **{
            name: (x - (x.iloc[0] - x.iloc[0] if x.dtype.kind == "m" else pd.Timestamp(0))).dt.total_seconds()
            for name, x in times.items()
        }
    )


def dated_table(n, seed):
    X, y = orders(n, seed)
    X["day"] = (X.day + X.wait / 7).dt.floor("s").mask(np.arange(n) == 0)
    X["code"] = pd.Categorical(np.random.default_rng(seed).choice([np.nan, 0.1, *(10**10 + np.arange(60))], n))
    return X[["day", "wait", "shop", "code", "size", "weight"]].assign(constant=seed, empty=seed or np.nan), y


@pytest.mark.parametrize("model", [DeepMLPRegressor(**QUICK), RBMTransformer(4, max_iter=1)], ids=["mlp", "rbm"])
def test_dates_large_categories_and_constant_columns_match(model):
    new = dated_table(100, seed=1)[0].replace({"shop": {"s1": "unknown shop"}}).astype({"code": float})
    new.loc[1, "code"] = 5
    (result,) = run(to_onnx(model.fit(*dated_table(400, seed=0))), in_seconds(new))
    assert_allclose(result, model.predict(new)[:, None] if is_regressor(model) else model.transform(new), atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_an_ignored_column_of_numbers_stays_in_the_matrix(container):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = DeepMLPRegressor(**QUICK, column_types={1: "ignore"}).fit(container(X), X[:, 0])
    assert_allclose(run(to_onnx(model), X)[0][:, 0], model.predict(X), atol=1e-4)


def test_text_is_refused_with_a_remedy():
    X, y = orders(200)
    with pytest.raises(ValueError, match=r"'review'.*column_types"):
        to_onnx(DeepMLPRegressor(**QUICK).fit(X, y))
    assert to_onnx(DeepMLPRegressor(**QUICK, column_types={"review": "category"}).fit(X, y)).graph.input


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature", "frozen"])
def test_a_calibrated_model_takes_a_raw_table(table, method, n_classes):
    (X, y, new), network = table, DeepMLPClassifier(n_members=2, **QUICK)
    y = np.array(["a", "b", "c"])[(y + X.owner) % n_classes]
    is_frozen = method == "frozen"
    model = CalibratedClassifierCV(FrozenEstimator(network.fit(X, y)) if is_frozen else network, cv=2)
    model.set_params(method="sigmoid" if is_frozen else method).fit(X, y)
    label, probabilities = run(to_onnx(model), new)
    assert_allclose(probabilities, model.predict_proba(new), atol=1e-4)
    assert_array_equal(label, model.classes_[probabilities.argmax(axis=1)])
    inputs = [
        (each.name, (DoubleTensorType if each.type.tensor_type.elem_type == 11 else StringTensorType)([None, 1]))
        for each in to_onnx(model).graph.input
    ]
    exported = skl2onnx.convert_sklearn(model, initial_types=inputs, options={"zipmap": False})
    assert_array_equal(run(exported, new)[1], probabilities)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_a_calibrated_pipeline_matches_where_its_probabilities_saturate(blobs, method):
    X, y = blobs
    inner = make_pipeline(StandardScaler(), DeepMLPClassifier(n_members=1, preprocessing=None, **QUICK))
    model = CalibratedClassifierCV(inner, method=method, cv=2).fit(X, y)
    far = np.vstack([X, 1000 * X])
    assert model.calibrated_classifiers_[0].estimator.predict_proba(far).min() < 1e-17
    assert_allclose(run(to_onnx(model), far)[1], model.predict_proba(far), atol=1e-3)


def test_a_calibrated_model_keeps_skl2onnxs_default_of_a_dict_for_each_row(blobs):
    model = CalibratedClassifierCV(DeepMLPClassifier(n_members=1, **QUICK), cv=2).fit(*blobs)
    X = blobs[0].astype(np.float32)
    assert run(converted(model, X), X)[1][0] == pytest.approx(dict(enumerate(model.predict_proba(X)[0])), abs=1e-4)


def test_a_calibration_that_skl2onnx_gets_wrong_is_refused(blobs):
    last = CalibratedClassifierCV(LogisticRegression(), cv=2)
    with pytest.raises(ValueError, match="LogisticRegression differently from scikit-learn"):
        to_onnx(make_pipeline(RBMTransformer(4, max_iter=1), last).fit(*blobs))
    ours = CalibratedClassifierCV(DeepMLPClassifier(n_members=1, **QUICK), cv=2)
    with pytest.raises(ValueError, match="DeepMLPClassifier differently from scikit-learn"):
        converted(StackingClassifier([("ours", ours)], cv=2).fit(*blobs), blobs[0].astype(np.float32))


@pytest.mark.parametrize(("inner", "method"), [(LinearSVC(), "sigmoid"), (GaussianNB(), "isotonic")])
def test_the_calibration_of_other_models_is_left_to_skl2onnx(blobs, inner, method):
    X, y = scale(blobs[0]).astype(np.float32), blobs[1]
    model = CalibratedClassifierCV(inner, method=method, cv=2).fit(X, y)
    assert_matches(model, X, converted(model, X, options={"zipmap": False}))


@pytest.mark.parametrize("options", [{"loss": "gamma"}, {"loss": "quantile", "quantile": [0.4, 0.5, 0.6]}])
def test_unlike_members_and_their_losses_match(options, blobs):
    X, y = blobs
    assert_matches(DeepMLPRegressor(**options, **QUICK).fit(X, y + 1.0), X)


def test_crosses_match(rng):
    shop, size, day = rng.integers(12, size=(3, 3000))
    y = rng.normal(size=(12, 12))[shop, size] + rng.normal(size=(12, 12))[size, day]
    X = pd.DataFrame({"shop": [f"s{n}" for n in shop], "size": size * 1.0, "day": pd.to_datetime(day + 0.3, unit="D")})
    model = DeepMLPRegressor(n_members=1, **QUICK).fit(X, y)
    assert sorted(each.columns for each in model.preprocessor_.encoder_.target_means) == [[0, 1], [1, 2]]
    X.loc[0], X.loc[1, "size"] = ["new", 99.0, pd.NaT], np.nan
    (result,) = run(to_onnx(model), X.assign(day=(X.day - pd.Timestamp(0)).dt.total_seconds()))
    assert_allclose(result[:, 0], model.predict(X), atol=1e-5)
