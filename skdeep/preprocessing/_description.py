"""Tell the user how each column was read, and what became of it."""

import html
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skdeep.preprocessing._numbers import Seen
from skdeep.preprocessing._table_encoder import TableEncoder
from skdeep.preprocessing._tables.containers import column_names

if TYPE_CHECKING:
    from skdeep.preprocessing._preprocessor import Preprocessor

_MOST_SHOWN = 100


class Description(NamedTuple):
    column: str
    kind: str
    encoding: str
    features: int


def describe_columns(preprocessor: Preprocessor, positions: Sequence[int]) -> list[Description]:
    encoder, names, rows = preprocessor.encoder_, column_names(preprocessor), []
    is_categorical, identifiers, derived = encoder.schema.is_categorical, _identifiers(encoder), defaultdict(list)
    places, marked = (
        np.where(is_categorical, is_categorical.cumsum(), (~is_categorical).cumsum()) - 1,
        set(encoder.numbers.marked),
    )
    for each in encoder.features:
        for j in each.columns:  # a pair's features count under its first column
            partners = "".join(f" with {names[other]}" for other in each.columns if other != j)
            derived[j].append((each.describe() + partners, each.width * (j == each.column)))
    for j in positions:
        if is_categorical[j]:
            width = encoder.categories[places[j]].width
            steps = [(f"one-hot for {width} value{'s' * (width > 1)}", width)] if width else []
        else:
            steps = [
                (_number_encoding(encoder, j, places[j]), 1),
                *[("missing-value indicator", 1)] * (places[j] in marked),
            ]
        words, widths = zip(*steps + derived[j] or [("ignored", 0)], strict=True)
        kind = "identifier" if j in identifiers else encoder.schema.kind_of(j)
        rows.append(Description(names[j], kind, "; ".join(words), sum(widths)))
    return rows


def columns_as_html(preprocessor: Preprocessor) -> str:
    """A table for a notebook. Of many columns, it shows first those that are more than plain numbers."""
    schema, n = preprocessor.encoder_.schema, preprocessor.n_features_in_
    is_special = schema.is_categorical | np.isin(np.arange(n), [each.column for each in schema.formats])
    rows = describe_columns(preprocessor, sorted(np.argsort(~is_special, kind="stable")[:_MOST_SHOWN].tolist()))
    cells = [[f"<th>{each}</th>" for each in Description._fields]]
    cells += [[f"<td style='text-align: left'>{html.escape(str(each))}</td>" for each in row] for row in rows]
    title = f"How the columns were read ({len(rows)} of {n:,})" if n > len(rows) else "How the columns were read"
    table = "".join(f"<tr>{''.join(row)}</tr>" for row in cells)
    # Jupyter would take dollar signs in the names for mathematics.
    start = f"<details class='tex2jax_ignore mathjax_ignore'{' open' * (not schema.is_plain)}>"
    return f"{start}<summary>{title}</summary><table>{table}</table></details>"


def warn_of_identifiers(preprocessor: Preprocessor) -> None:
    """Refuse a table that has nothing else."""
    if not preprocessor.encoder_.width:
        raise ValueError("X has nothing to learn from: each of its columns is ignored, or hardly ever repeats.")
    if identifiers := _identifiers(preprocessor.encoder_):
        names = np.array(column_names(preprocessor), object)[identifiers].tolist()
        warnings.warn(
            f"The columns {names} are ignored as identifiers, since their values hardly repeat. To say so, pass "
            f"column_types={dict.fromkeys(names, 'ignore')}. To learn from their spelling, pass 'text' instead.",
            stacklevel=2,
        )


def _identifiers(encoder: TableEncoder) -> list[int]:
    """The columns whose values the model makes nothing of, though the user has not said to ignore them."""
    others = {*encoder.schema.ignored, *(j for each in encoder.features for j in each.columns)}
    pairs = zip(np.flatnonzero(encoder.schema.is_categorical).tolist(), encoder.categories, strict=True)
    return [j for j, one_hot in pairs if j not in others and one_hot.lists_nothing]


def _number_encoding(encoder: TableEncoder, position: int, place: int) -> str:
    numbers, spelling = encoder.numbers, encoder.schema.format_of(position).describe()
    if len(numbers.seen) and numbers.seen[place] <= Seen.CONSTANT:
        return f"no effect, since it was {Seen(numbers.seen[place]).name.lower()} in training"
    return "; ".join(filter(None, [spelling, "unchanged" if numbers.scaler.kind == "none" else "scaled"]))
