"""Recognizes the objects of libraries that the package does not depend on."""

import sys


def is_instance(value: object, module: str, *classes: str) -> bool:
    """As `isinstance`, with no import: whoever has such a value has imported its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(isinstance(value, getattr(loaded, c, ())) for c in classes)
