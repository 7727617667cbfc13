"""Declare a parameter's default, constraint and description in one place.

Estimators are dataclasses. A subclass changes a default by plain assignment, and inherits the rest.
"""

import inspect
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, dataclass_transform

import numpy as np


@dataclass(frozen=True)
class Rule:
    text: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(f"{self.text} or {other.text}", lambda value: self.accepts(value) or other.accepts(value))


def one_of(*options: str | None) -> Rule:
    text = repr(options[0]) if len(options) == 1 else "{" + ", ".join(map(repr, options)) + "}"
    return Rule(text, lambda value: isinstance(value, str | None) and value in options)


def instance(text: str, *kinds: type) -> Rule:
    return Rule(text, lambda value: isinstance(value, kinds))


def _number(text: str, kind: type, within: Callable[[Any], bool]) -> Rule:
    return Rule(text, lambda value: isinstance(value, kind) and not isinstance(value, bool) and within(value))


AUTO, NONE = one_of("auto"), one_of(None)
BOOLEAN = instance("bool", bool, np.bool_)
COUNT = _number("int >= 1", Integral, lambda value: value >= 1)
NATURAL = _number("int >= 0", Integral, lambda value: value >= 0)
POSITIVE = _number("float > 0", Real, lambda value: 0 < value < math.inf)
NON_NEGATIVE = _number("float >= 0", Real, lambda value: 0 <= value < math.inf)
SHARE = _number("float in [0, 1)", Real, lambda value: 0 <= value < 1)
FRACTION = _number("float in (0, 1)", Real, lambda value: 0 < value < 1)
WIDTHS = COUNT | Rule(
    "a sequence of them",
    lambda value: isinstance(value, tuple | list | np.ndarray) and all(map(COUNT.accepts, value)),
)


def widths(value: Any) -> tuple[int, ...]:
    return tuple(np.ravel(value).tolist())


@dataclass(frozen=True)
class Declaration:
    rule: Rule
    doc: str
    #: Whether it shapes the fitted model, so that it cannot change when training resumes.
    structural: bool


def parameter(default: Any, rule: Rule, doc: str, *, structural: bool = False, kw_only: bool = True) -> Any:
    return field(default=default, kw_only=kw_only, metadata={Declaration: Declaration(rule, doc, structural)})


@cache
def declarations(cls: type) -> dict[str, Declaration]:
    found = {}
    for base in reversed(cls.__mro__):
        for declared in vars(base).get("__dataclass_fields__", {}).values():
            if declared.metadata and declared.name in inspect.get_annotations(base):
                found[declared.name] = declared.metadata[Declaration]
    return found


def check_parameters(model: Any) -> None:
    for name, declared in declarations(model.__class__).items():
        if not declared.rule.accepts(value := getattr(model, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(model).__name__} must be {declared.rule.text}. Got {value!r}."
            )


def check_arguments(**arguments: tuple[Any, Rule]) -> None:
    for name, (value, rule) in arguments.items():
        if not rule.accepts(value):
            raise ValueError(f"{name} must be {rule.text}. Got {value!r}.")


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator[Class: type](cls: Class) -> Class:
    """Write the constructor, and add the parameters and the attributes to the docstring, before its examples."""
    dataclass(cls, kw_only=True, repr=False, eq=False)
    declared = declarations(cls)
    entries = [
        (f"{each.name} : {declared[each.name].rule.text}, default={each.default!r}", declared[each.name].doc)
        for each in sorted(fields(cls), key=lambda each: bool(each.kw_only))
    ]
    attributes = [entry for base in cls.__mro__ for entry in vars(base).get("_attributes", {}).items()]
    summary, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExamples\n")
    cls.__doc__ = summary + _section("Parameters", entries) + _section("Attributes", attributes) + heading + examples
    return cls


def _section(heading: str, entries: Sequence[tuple[str, str]]) -> str:
    wrap = textwrap.TextWrapper(80, initial_indent="    ", subsequent_indent="    ").fill
    return f"\n\n{heading}\n{'-' * len(heading)}\n" + "\n\n".join(f"{title}\n{wrap(text)}" for title, text in entries)
