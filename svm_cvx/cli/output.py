"""JSON that every parser accepts."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np


def print_json(fields: dict[str, Any]) -> None:
    """Print one object, a key to a line. JSON has no NaN or infinity, so those become null."""
    lines = [f"  {json.dumps(key)}: {json.dumps(_plain(value))}" for key, value in fields.items()]
    print("{", ",\n".join(lines), "}", sep="\n", flush=True)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value
