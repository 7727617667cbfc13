"""Import a library that only an extra installs."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}. Install it with 'pip install {package}', or with skdeep's [{extra}] extra."
        ) from error
