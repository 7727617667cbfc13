"""Compare default settings on a folder of tables: CSV files, perhaps gzipped, with a column named `target`.

    python benchmarks/tables.py FOLDER --regression concrete kin8nm
    python benchmarks/tables.py FOLDER --models mlp float32 realmlp    # realmlp needs pytabkit

doc/defaults.md has the method.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble, linear_model, svm
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skdeep

NUMBERS = make_column_selector(dtype_include="number")


def shallow(model, kind):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, NUMBERS), remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    return make_pipeline(
        columns, TransformedTargetRegressor(model, transformer=StandardScaler()) if kind == "Regressor" else model
    )


def realmlp(kind):
    import pytabkit

    imputer = make_column_transformer(
        (SimpleImputer(strategy="median"), NUMBERS), remainder="passthrough", verbose_feature_names_out=False
    )
    return make_pipeline(
        imputer.set_output(transform="pandas"), getattr(pytabkit, f"RealMLP_TD_{kind}")(random_state=0, device="cpu")
    )


MODELS = {
    "mlp": lambda kind: getattr(skdeep, f"DeepMLP{kind}")(random_state=0),
    "dbn": lambda kind: getattr(skdeep, f"DBN{kind}")(random_state=0),
    "linear": lambda kind: shallow(
        linear_model.Ridge() if kind == "Regressor" else linear_model.LogisticRegression(max_iter=1000), kind
    ),
    "svm": lambda kind: shallow(svm.SVR() if kind == "Regressor" else svm.SVC(), kind),
    "boosting": lambda kind: getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0),
    "float32": lambda kind: MODELS["mlp"](kind).set_params(precision="float32"),
    "realmlp": realmlp,
}


def measure(name, path, kind):
    X = pd.read_csv(path)
    y = X.pop("target").to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    for seed in range(3 if len(X) < 3000 else 1):
        rows = np.random.default_rng(seed).permutation(len(X))[:10_000]
        train, test = np.split(rows, [len(rows) * 3 // 4])
        start = time.perf_counter()
        model = MODELS[name](kind).fit(X.iloc[train], y[train])
        result, guess = {"seconds": time.perf_counter() - start}, np.ravel(model.predict(X.iloc[test]))
        result["error"] = (
            root_mean_squared_error(y[test], guess) / y[test].std()
            if kind == "Regressor"
            else np.mean(guess != y[test])
        )
        if hasattr(model, "predict_proba"):
            known = test[np.isin(y[test], model.classes_)]
            result["log loss"] = log_loss(y[known], model.predict_proba(X.iloc[known]), labels=model.classes_)
        yield result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:5])
    parser.add_argument(
        "--regression", nargs="*", default=["california_housing", "concrete", "kin8nm"], metavar="TABLE"
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    skdeep.DeepMLPRegressor(max_iter=1).fit(np.eye(3), np.arange(3))  # compiles
    paths = {path.name.split(".")[0]: path for path in sorted(args.folder.glob("*.csv*"))}
    tables = {name: path for name, path in paths.items() if "target" in pd.read_csv(path, nrows=0)}
    results = pd.DataFrame(
        {"model": model, "table": table, **result}
        for model in args.models
        for table, path in tables.items()
        for result in measure(model, path, "Regressor" if table in args.regression else "Classifier")
    )
    for column in results.columns[2:]:
        grid = results.pivot_table(column, "table", "model", sort=False)
        summary = (
            {"sum": grid.sum()}
            if column == "seconds"
            else {"geometric mean, plus 0.01 each": (grid + 0.01).apply(gmean)}
        )
        print(f"\n{column}\n{pd.concat([grid, pd.DataFrame(summary).T]).round(4).to_string()}")
