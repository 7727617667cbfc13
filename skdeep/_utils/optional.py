"""Import a library that only an extra installs."""

import importlib
from importlib.util import find_spec
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        if find_spec(package):
            raise ImportError(
                f"This needs {module}. {package} is installed, but the import failed: {error}\n"
                f"Install skdeep's [{extra}] extra, which picks versions that work together."
            ) from error
        raise ImportError(
            f"This needs {package}. Install it with 'pip install {package}', or with skdeep's [{extra}] extra."
        ) from error
