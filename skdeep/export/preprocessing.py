"""A fitted `Preprocessor` as ONNX nodes."""

from numbers import Real
from typing import Any

import numpy as np

from skdeep.estimators.categories import _texts
from skdeep.estimators.columns import column_names
from skdeep.estimators.preprocessor import Preprocessor
from skdeep.estimators.scaling import BOUND
from skdeep.export.graph import Graph, Tensor


def column_types(preprocessor: Preprocessor) -> list[type]:
    """The type in which each column can be fed without loss. An identifier has no categories, and may be any text."""
    types = (np.float64 if known and _can_hold(np.float64, known) else np.str_ for known in preprocessor.categories_)
    return [next(types) if categorical else np.float64 for categorical in preprocessor.is_categorical_]


def encode(graph: Graph, inputs: list[Tensor], preprocessor: Preprocessor) -> str:
    """The float32 matrix that the network reads. The inputs, side by side, are the columns of X."""
    columns = zip(column_names(preprocessor), preprocessor.is_categorical_, strict=True)
    categories, numbers, one_hots = iter(preprocessor.categories_), [], []
    for block in inputs:
        numeric = []
        for j in range(block.width or 0):
            name, categorical = next(columns)
            if not categorical:
                if block.dtype is np.str_:
                    raise ValueError(f"Column {name!r} holds numbers, but its input is declared as strings.")
                numeric.append(j)
            elif known := next(categories):
                match = _match_text if block.dtype is np.str_ else _match_number
                one_hots.append(match(graph, block._replace(name=graph.take(block.name, [j])), known, name))
        if numeric:
            part = block.name if len(numeric) == block.width else graph.take(block.name, numeric)
            numbers.append(graph.cast(part, np.float64))
    parts = [*(_scale_and_mark(graph, graph.join(*numbers), preprocessor) if numbers else []), *one_hots]
    return graph.join(*(graph.cast(part, np.float32) for part in parts))


def _scale_and_mark(graph: Graph, x: str, preprocessor: Preprocessor) -> list[str]:
    """In float64, which keeps a column such as 1e9 + noise."""
    if not preprocessor.enabled:
        return [x]
    scaling, gaps = preprocessor.scaling_, graph("IsNaN", x)
    z = graph("Where", gaps, scaling["fill"].astype(float), x)
    z = graph("Div", graph("Sub", z, scaling["center"].astype(float)), scaling["scale"].astype(float))
    if scaling["kind"] == "robust":
        z = graph("Clip", z, -1e15, 1e15)
        z = graph("Div", z, graph("Sqrt", graph("Add", graph("Div", graph("Mul", z, z), BOUND**2), 1.0)))
    elif scaling["kind"] == "damped":  # onnxruntime has no Asinh for float64
        z = graph("Asinh", graph.cast(graph("Clip", z, -1e15, 1e15), np.float32))
    return [z, graph.take(gaps, preprocessor.marked_)] if len(preprocessor.marked_) else [z]


def _match_text(graph: Graph, column: Tensor, categories: list[Any], name: str) -> str:
    """The empty string is the missing cell."""
    for category in categories:
        if not isinstance(category, str | Real | np.bool_ | None):
            raise ValueError(f"Column {name!r} has the category {category!r}, but ONNX takes only strings and numbers.")
    codes = list(range(len(categories)))
    table = {"keys_strings": _texts(categories), "values_int64s": codes, "default_int64": -1}
    code = graph("LabelEncoder", column.name, op_domain="ai.onnx.ml", op_version=2, **table)
    return graph("Equal", code, np.array(codes, np.int64))


def _match_number(graph: Graph, column: Tensor, categories: list[Any], name: str) -> str:
    if not _can_hold(column.dtype, categories):
        raise ValueError(
            f"Column {name!r} has categories that an input of {np.dtype(column.dtype)} cannot hold, "
            f"among {categories[:5]}. Give it an input of its own, of strings or of float64."
        )
    x, values = graph.cast(column.name, np.float64), np.array(categories, float)
    return graph("Or", graph("Equal", x, values), graph("And", graph("IsNaN", x), np.isnan(values)))


def _can_hold(dtype: Any, categories: list[Any]) -> bool:
    """Whether the categories are numbers that survive both `dtype` and the float64 in which they are compared."""
    present = [each.item() if isinstance(each, np.generic) else each for each in categories if each is not None]
    if not all(isinstance(each, Real) for each in present):
        return False
    with np.errstate(all="ignore"):
        return np.array(present, float).astype(dtype).tolist() == present
