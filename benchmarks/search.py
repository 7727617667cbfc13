"""Measure what a random search gains over the defaults, by nested cross-validation.

    python benchmarks/search.py FOLDER
    python benchmarks/search.py FOLDER --tables spambase kin8nm --rows 4000 --candidates 50

FOLDER holds CSV files, perhaps gzipped, with a column named `target`. doc/searching.md has the method.
"""

import argparse
from pathlib import Path

import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import KFold, RandomizedSearchCV, StratifiedKFold, cross_validate

import skdeep
from skdeep.search import search_space

#: The search chooses by the first of each.
MEASURES = {
    "Classifier": {"log loss": "neg_log_loss", "error": "accuracy"},
    "Regressor": {"RMSE": "neg_root_mean_squared_error"},
}


def measure(family, path, kind, rows, candidates):
    X = pd.read_csv(path).sample(frac=1, random_state=0)[:rows]
    y = X.pop("target")
    folds = (StratifiedKFold if kind == "Classifier" else KFold)(3)
    model, scoring = getattr(skdeep, family + kind)(random_state=0), MEASURES[kind]
    search = RandomizedSearchCV(
        model, search_space(model), n_iter=candidates, scoring=next(iter(scoring.values())), cv=folds, random_state=0
    )
    runs = [cross_validate(each, X, y, cv=folds, scoring=scoring, error_score="raise") for each in (model, search)]
    for name in scoring:
        default, searched = ((name == "error") - run[f"test_{name}"] for run in runs)
        yield {
            "measure": name,
            "default": default.mean(),
            "searched": searched.mean(),
            "ratio": searched.mean() / default.mean(),
            "folds won": f"{sum(searched < default)} of {len(default)}",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=["DeepMLP", "DBN"], default=["DeepMLP", "DBN"])
    parser.add_argument("--tables", nargs="+", default=["concrete", "credit_g", "phoneme"])
    parser.add_argument("--regression", nargs="*", default=["california_housing", "concrete", "kin8nm"])
    parser.add_argument("--rows", type=int, default=900)
    parser.add_argument("--candidates", type=int, default=8)
    args = parser.parse_args()
    paths = {path.name.split(".")[0]: path for path in args.folder.glob("*.csv*")}
    results = pd.DataFrame(
        {"model": family, "table": table, **result}
        for family in args.models
        for table in args.tables
        for result in measure(
            family, paths[table], "Regressor" if table in args.regression else "Classifier", args.rows, args.candidates
        )
    )
    print(results.round(3).to_string(index=False))
    ratios = results[results.measure != "error"].groupby("model").ratio.apply(gmean)
    print(f"\nGeometric mean of the ratios, in the measure searched for\n{ratios.round(3).to_string(header=False)}")
