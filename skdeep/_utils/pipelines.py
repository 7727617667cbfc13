"""Look inside scikit-learn's pipelines."""

from typing import Any

from sklearn.pipeline import Pipeline


def steps_of(model: Any) -> list[Any]:
    """The steps that do something, in order, through nested pipelines. Any other model is its own only step."""
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step)]
    return [] if model is None or model == "passthrough" else [model]
