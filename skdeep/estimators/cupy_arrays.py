"""Take CuPy's arrays, dense or sparse, without importing it."""

from typing import Any


def on_host(data: Any) -> Any:
    """Checking and encoding are NumPy code, so even training on a GPU starts from a copy on the host."""
    return data.get() if type(data).__module__.partition(".")[0] in ("cupy", "cupyx") else data
