"""Whether extra rows have been through the same transformers as X, which a Pipeline does not see to by default."""

import warnings

import numpy as np
from scipy import sparse

from skdeep._backends import Table
from skdeep.preprocessing._matrices import dense


@np.errstate(all="ignore")
def check_same_scale(X: Table, other: Table, name: str, warn: bool) -> None:
    """Refuse rows that are plainly on another scale than X, by their size or by the middle 80% of most columns.

    Rows that missed a gentle scaler look just like rows of another population, so they at most bring a warning.
    """
    X, other = (table[:: table.shape[0] // 500 + 1].astype(float) for table in (X, other))
    if (n := min(X.shape[0], other.shape[0])) < 10 or not X.shape[1]:
        return
    sizes = [abs(table.data if sparse.issparse(table) else table) for table in (X, other)]
    typical = [np.quantile(size[size > 0], 0.9) for size in sizes if (size > 0).any()]
    with warnings.catch_warnings(action="ignore"):  # about a column with no values
        deciles = [
            np.nanquantile(dense(each[:, :: X.shape[1] // 1000 + 1]), [0.1, 0.5, 0.9], axis=0) for each in (X, other)
        ]
    low, median, high = np.stack(deciles, axis=1)
    varies = (high > low).all(axis=0)
    overlap = ((high.min(axis=0) - low.max(axis=0)) / (high.max(axis=0) - low.min(axis=0)))[varies]
    is_apart = (overlap < 0.1) | (high[1] - low[1] > (3 + 30 / n) * (high[0] - low[0]))[varies]
    if (typical and max(typical) > 8 * min(typical)) or 2 * is_apart.sum() > len(overlap):
        raise ValueError(f"{name} is not on the scale of X. {pipeline_remedy(name)}")
    is_spread = (median > low).any(axis=0)  # a mostly unlit pixel's top decile can be anywhere
    is_far_out = (np.ptp(high, axis=0) > 50 * np.min(high - low, axis=0))[varies & is_spread]
    if warn and (2 * np.sum(overlap < 0.5 - 0.3 / n**0.5) > len(overlap) or is_far_out.any()):
        problem = f"The columns of {name} have different ranges from those of X. Was it scaled as X was?"
        warnings.warn(f"{problem} {pipeline_remedy(name)}", stacklevel=2)


def pipeline_remedy(name: str) -> str:
    return (
        f"A Pipeline passes {name} on untransformed, unless it is built with transform_input=[{name!r}] "
        "and sklearn.set_config(enable_metadata_routing=True) is on."
    )
