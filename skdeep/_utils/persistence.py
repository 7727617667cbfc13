"""How a model is stored: as plain data, with the version of its layout."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from skdeep._utils.migration import from_format_2

#: Raise this when the fitted attributes change after a release, and add a migration.
FORMAT = 3

_RECORDS: dict[str, type] = {}


@dataclass_transform(eq_default=False)
class Record:
    """A fitted collaborator. It is a dataclass that is stored as a dict, so that skops need not trust its class."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        _RECORDS[cls.__name__] = dataclass(cls, eq=False)


def public[Class: type](cls: Class) -> Class:
    """Store a class by the name that users import, so that its module is free to move."""
    cls.__module__ = "skdeep"
    return cls


def versioned[Class: type](cls: Class) -> Class:
    """Make an estimator `public`, and store its attributes with their format."""
    cls.__getstate__, cls.__setstate__ = _get_state, _set_state  # type: ignore[method-assign, assignment, attr-defined]
    return public(cls)


def _get_state(estimator: Any) -> dict[str, Any]:
    return {name: _to_plain(value) for name, value in vars(estimator).items()} | {"_format": FORMAT}


def _set_state(estimator: Any, state: dict[str, Any]) -> None:
    state = dict(state)
    if (version := state.pop("_format")) not in (2, FORMAT):
        raise ValueError(
            f"This {type(estimator).__name__} was saved in format {version}, and this skdeep reads formats "
            f"2 to {FORMAT}. Fit an older model again. For a newer one, upgrade skdeep."
        )
    state = from_format_2(state) if version == 2 else state
    vars(estimator).update({name: _from_plain(value) for name, value in state.items()})
    if version < FORMAT:  # parameters that did not exist yet take their defaults
        vars(estimator).update(estimator.get_params(deep=False))


def _to_plain(value: Any) -> Any:
    if isinstance(value, Record):
        stored = {each.name: _to_plain(getattr(value, each.name)) for each in fields(value)}  # and not what it caches
        return {"_record": type(value).__name__} | stored
    is_records = isinstance(value, list) and value and isinstance(value[0], Record)
    return list(map(_to_plain, value)) if is_records else value


def _from_plain(value: Any) -> Any:
    if _is_record(value):
        stored = {name: _from_plain(field) for name, field in value.items() if name != "_record"}
        return _RECORDS[value["_record"]](**stored)
    is_records = isinstance(value, list) and value and _is_record(value[0])
    return list(map(_from_plain, value)) if is_records else value


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and "_record" in value
