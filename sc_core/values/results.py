"""What a value function returned, in the few shapes that cross from its process as JSON."""

import math
from collections.abc import Mapping
from typing import Any

#: A text's `[value, feedback, parts, fix]`, or an object whose `error` says why it has none.
Reply = list[Any] | dict[str, Any]


class Misuse(Exception):
    """The function breaks its contract, so asking again is of no use. Follows its name."""


def read_result(result: Any, logged: Mapping[str, Any] | None = None) -> Reply:
    """`logged` holds what a TRL function gave `log_extra` for this text."""
    value, feedback, others = _unpacked(result)
    number = None if value is None else _number(value)
    if (number is None and value is not None) or not isinstance(feedback, str | None):
        raise Misuse(
            f"returned {repr(result)[:80]}. "
            "It must return a number, a bool, None, or (number, feedback text)."
        )
    if number is not None and not math.isfinite(number):
        shown = "a number too large for a float" if isinstance(value, int) else number
        return {
            "error": f"it returned {shown}, and a value must be finite",
            "not_finite": "nan" if math.isnan(number) else "inf",
        }
    parts = {}
    for name, item in {**(logged or {}), **others}.items():
        if (part := _number(item)) is not None and math.isfinite(part):
            parts[str(name)] = part
    # Half of a surrogate pair could not be stored.
    return [number, feedback and feedback.encode(errors="replace").decode(), parts, _fix(result)]


def _fix(result: Any) -> str | None:
    """Anything but text under that name is a part score, or the function's own affair."""
    fix = result.get("fix") if isinstance(result, Mapping) else getattr(result, "fix", None)
    is_storable = isinstance(fix, str) and fix == fix.encode(errors="replace").decode()
    return fix if is_storable else None


def read_batch(results: Any, count: int, logged: Mapping[str, list[Any]]) -> list[Reply]:
    listed = results.tolist() if hasattr(results, "tolist") else results
    is_list = isinstance(listed, list | tuple)
    given = len(listed) if is_list else 1
    if not is_list or given != count:
        raise Misuse(
            f"returned {given} value{'s' * (given != 1)} for {count} texts. "
            "A batched function must return a list with one for each."
        )
    columns = {name: column for name, column in logged.items() if len(column) == count}
    return [
        read_result(result, {name: column[place] for name, column in columns.items()})
        for place, result in enumerate(listed)
    ]


def _unpacked(result: Any) -> tuple[Any, Any, dict[Any, Any]]:
    """The value, the feedback, and whatever else may be a part score."""
    if isinstance(result, int | float):
        return result, None, {}
    if isinstance(result, Mapping) and "score" in result:
        others = {key: item for key, item in result.items() if key not in ("score", "feedback")}
        return result["score"], result.get("feedback"), others
    if hasattr(result, "score"):
        return result.score, getattr(result, "feedback", None), {}
    if isinstance(result, list | tuple) and len(result) == 2:
        return result[0], result[1], {}
    return result, getattr(result, "feedback", None), {}


def _number(item: Any) -> float | None:
    """Also of NumPy's and torch's scalars. NumPy's text converts too, but is no number."""
    if isinstance(item, str) or not hasattr(item, "__float__"):
        return None
    try:
        return float(item)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError, RuntimeError):
        return None
