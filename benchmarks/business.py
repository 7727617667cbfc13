"""The default MLP beside default CatBoost, on tables with dates, text and codes. It needs catboost and skrub.

    python benchmarks/business.py FOLDER [--models mlp dbn catboost] [--validation]

FOLDER holds NAME.csv.gz for each row of its index.csv, whose columns are name, task, date_columns and code_columns.
doc/defaults.md has the method.
"""

import argparse
import time
import warnings
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import skrub
from scipy.stats import gmean
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skdeep


def as_strings(X):
    return X.astype(object).fillna("?").astype(str)


def catboost_pipeline(kind, X, **options):
    """With what a careful user would add: the parts of dates, and n-gram features of long strings."""
    labels = list(X.select_dtypes(exclude=["number", "bool", "datetime"]))
    texts = [name for name in labels if X[name].nunique() > 40 and X[name].dropna().astype(str).str.len().mean() > 8]
    dates = skrub.DatetimeEncoder(add_weekday=True, add_day_of_year=True)
    columns = make_column_transformer(
        (FunctionTransformer(as_strings), labels),
        *((dates, name) for name in X.select_dtypes("datetime")),
        *((skrub.StringEncoder(random_state=0), name) for name in texts),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    options |= {"cat_features": labels, "random_seed": 0, "verbose": 0, "allow_writing_files": False}
    return make_pipeline(columns.set_output(transform="pandas"), getattr(catboost, f"CatBoost{kind}")(**options))


MODELS = {
    "mlp": lambda kind, X: getattr(skdeep, f"DeepMLP{kind}")(random_state=0),
    "dbn": lambda kind, X: getattr(skdeep, f"DBN{kind}")(random_state=0),
    "catboost": catboost_pipeline,
}


def measure(model, folder, table, validation):
    dates, codes = (list(filter(None, each.split(";"))) for each in (table.date_columns, table.code_columns))
    X = pd.read_csv(folder / f"{table.name}.csv.gz", parse_dates=dates, dtype=dict.fromkeys(codes, "category"))
    y, rows = X.pop("target").to_numpy(), np.random.default_rng(0).permutation(len(X))
    train, test = np.split(rows, [min(7500, len(X) * 3 // 4)])
    if validation:
        train, test = np.split(train, [len(train) * 3 // 4])
    start, kind = time.perf_counter(), "Regressor" if table.task == "regression" else "Classifier"
    fitted = MODELS[model](kind, X.iloc[train]).fit(X.iloc[train], y[train])
    seconds, X, y = time.perf_counter() - start, X.iloc[test], y[test]
    if kind == "Regressor":
        error = root_mean_squared_error(y, fitted.predict(X)) / y.std()
    elif len(fitted.classes_) == 2:
        error = 1 - roc_auc_score(y == fitted.classes_[1], fitted.predict_proba(X)[:, 1])
    else:
        error = log_loss(y, fitted.predict_proba(X), labels=fitted.classes_)
    return {"model": model, "table": table.name, "error": error, "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["mlp", "catboost"])
    parser.add_argument("--validation", action="store_true", help="score on a quarter of the training rows")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    skdeep.DeepMLPRegressor(max_iter=1).fit(np.eye(30), np.arange(30))  # compiles
    tables = list(pd.read_csv(args.folder / "index.csv").fillna("").itertuples())
    results = pd.DataFrame(measure(m, args.folder, table, args.validation) for m in args.models for table in tables)
    grid = results.pivot(index="table", columns="model")
    print(grid.round(4).to_string(), grid.error.apply(gmean).rename("geometric mean"), grid.seconds.sum(), sep="\n\n")
