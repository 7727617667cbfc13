"""The model that a plot is of, which may stand in a Pipeline."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sklearn.utils.validation import check_is_fitted

from skdeep._base import BaseDeepEstimator
from skdeep._utils import steps_of
from skdeep.preprocessing._images import guess_shape
from skdeep.preprocessing._tables.containers import column_names


class PlottedModel:
    """The last of our models in a Pipeline, and the steps before it."""

    def __init__(self, estimator: Any) -> None:
        steps = steps_of(estimator)
        ours = [n for n, step in enumerate(steps) if isinstance(step, BaseDeepEstimator)]
        if not ours:
            raise TypeError(
                "Expected a skdeep model that trains in epochs, or a Pipeline that holds one, "
                f"not this {type(estimator).__name__}. From a search, pass its best_estimator_."
            )
        self.model: Any = steps[ours[-1]]
        self.earlier_steps = steps[: ours[-1]]
        check_is_fitted(self.model)
        #: The names of the columns that the user passes in.
        self.columns = column_names(steps[0] if hasattr(steps[0], "n_features_in_") else self.model)

    def require(self, method: str, plot: str, models: str) -> None:
        if not hasattr(self.model, method):
            raise TypeError(f"This {type(self.model).__name__} has no {method} method. {plot} need {models}.")

    def transform(self, X: Any) -> Any:
        """The user's rows as they reach the model."""
        for step in self.earlier_steps:
            X = step.transform(X)
        return X

    def inverse_transform(self, X: Any) -> Any:
        """The model's rows in the user's columns and units."""
        for step in reversed(self.earlier_steps):
            if not hasattr(step, "inverse_transform"):
                raise TypeError(
                    f"The Pipeline's {type(step).__name__} has no inverse_transform. Pass the skdeep step alone, "
                    "to see the rows as they are after that."
                )
            X = step.inverse_transform(X)
        return X

    def model_columns(self) -> list[str]:
        """The names of the columns that reach the model."""
        with suppress(AttributeError):  # a step need not name its output
            names = self.columns
            for step in self.earlier_steps:
                names = list(step.get_feature_names_out(names))
            return names
        return column_names(self.model)

    def image_shape(self, given: Any, columns: Sequence[str]) -> tuple[int, ...] | None:
        """The shape of the image that `columns` make, or None if they are a table."""
        n, has_categories = len(columns), self.model.preprocessor_.is_categorical_.any()
        if given is None:
            return None
        if isinstance(given, str) and given == "auto":
            # What a step such as PCA has made of pixels is no image, even if its width is a square.
            is_image = len(guess_shape(n)) == 2 and columns == self.columns and not has_categories
            return guess_shape(n) if is_image else None
        shape = tuple(given) if isinstance(given, tuple | list) else ()
        is_valid = len(shape) == 2 or (len(shape) == 3 and {shape[0], shape[2]} & {1, 3})
        if not (is_valid and all(hasattr(size, "__index__") and size > 0 for size in shape)):
            raise ValueError(
                "image_shape must be 'auto', None, (height, width), (height, width, 3) or (3, height, width). "
                f"Got {given!r}."
            )
        if math.prod(shape) != n:
            raise ValueError(f"image_shape={shape} holds {math.prod(shape)} values, but there are {n} columns.")
        if has_categories:
            raise ValueError("Columns of categories make no image. Use image_shape=None.")
        return shape
