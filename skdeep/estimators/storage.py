"""How a model is stored: its attributes, which are plain data, and the version of their layout."""

from typing import Any, TypeVar

from sklearn.base import BaseEstimator

#: Raise this when the fitted attributes change, and migrate the older layouts in `Stored._upgrade`.
FORMAT = 3

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Store a class by the name that users import, so that its module is free to move."""
    cls.__module__ = "skdeep"
    return cls


class Stored(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, by a newer skdeep. "
                f"This one reads formats up to {FORMAT}: upgrade skdeep."
            )
        super().__setstate__(state)
        if version < FORMAT:  # a parameter that did not exist yet takes its default, unless `_upgrade` undoes that
            self.__dict__.update(self.get_params(deep=False))
            self._upgrade(version)

    def _upgrade(self, version: int) -> None:
        """Bring attributes that were stored in an earlier format up to date."""
