"""Systems' tool calls on the Berkeley Function Calling Leaderboard (Yan et al. 2024)."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from sc_core.datasets import Files, Rows
from sc_core.datasets.logs import Logged, halves
from sc_core.datasets.sources import folders, listed, reading, records

log = logging.getLogger("selfcorrect")
#: BFCL's own names for types. Its "any" is no type at all.
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
#: The answers to one question are keyed by tool, so a second call of a tool has a number added.
_CALL_NUMBER = re.compile(r"[_ ]\d+$")


def bfcl(folder: Path | None) -> Files:
    """The four single-turn Python categories, from the run of 11 August 2024."""
    items = _items(folder)
    drafts = []
    unanswered = 0
    for system in folders("bfcl_calls/drafts"):
        for name in listed(f"bfcl_calls/drafts/{system}").values():
            with reading(name):
                for record in records(name, folder, "id", "result"):
                    if _is_an_answer(record["result"], system):
                        drafts.append(_logged(items[record["id"]], system, record["result"]))
                    else:
                        unanswered += 1
    if unanswered:
        log.warning("%d rows have an API's error or no answer, and are dropped.", unanswered)
    return halves(drafts)


def _items(folder: Path | None) -> dict[str, dict[str, Any]]:
    items = {}
    for category, name in listed("bfcl_calls/questions").items():
        with reading(name):
            for item in records(name, folder, "id", "question", "function"):
                given = item.pop("function")
                tools = given if isinstance(given, list) else [given]
                item["tools"] = [t | {"parameters": _json_schema(t["parameters"])} for t in tools]
                items[item["id"]] = item
        name = f"bfcl_calls/answers/{category}.jsonl"
        with reading(name):
            for key in records(name, folder, "id", "ground_truth"):
                item = items[key["id"]]
                item["answers"] = _answers(key["ground_truth"], item["tools"])
    return items


def _json_schema(given: dict[str, Any]) -> dict[str, Any]:
    schema = {key: part for key, part in given.items() if key != "optional"}
    if (kind := schema.pop("type", "any")) != "any":
        schema = {"type": TYPES.get(kind, kind)} | schema
    if "properties" in schema:
        schema["properties"] = {name: _json_schema(p) for name, p in given["properties"].items()}
    if "items" in schema:
        schema["items"] = _json_schema(given["items"])
    return schema


def _answers(published: dict[str, Any], tools: Rows) -> Rows:
    """Each wanted call, with the list of accepted values for each of its arguments."""
    names = [tool["name"] for tool in tools]
    answers: Rows = []
    for key, arguments in published.items():
        if not isinstance(arguments, dict):  # One answer has an argument outside its call.
            answers[-1]["arguments"][key] = arguments
            continue
        name = key if key in names else _CALL_NUMBER.sub("", key)
        if name not in names:  # One answer lacks the start of its tool's name.
            (name,) = [each for each in names if each.endswith(f".{name}")]
        answers.append({"name": name, "arguments": arguments})
    return answers


def _is_native(system: str) -> bool:
    """Whether it used its API's own tool calls. The others were told to write a Python list."""
    return "-fc" in system.lower() or system.startswith("gemini")


def _is_an_answer(result: Any, system: str) -> bool:
    if not (result and system.startswith("gemini")):
        return bool(result)
    # Gemini's answers were logged as lists, and most of its errors as text.
    return isinstance(result, list) and not str(result[0]).startswith("Parsing error:")


def _logged(item: dict[str, Any], system: str, result: Any) -> Logged:
    if _is_native(system):
        draft, tools = _native(result, item["tools"])
        columns = {"mode": "native", "call_form": "json", "tools": tools}
    else:
        draft = result
        columns = {"mode": "prompted", "call_form": "python", "tools": item["tools"]}
    columns = {"prompt": item["question"]} | columns
    group = "".join(item["question"].lower().split())
    return Logged(item["id"], system, draft, group, columns, {"answers": item["answers"]})


def _native(result: Any, tools: Rows) -> tuple[str, Rows]:
    """The calls as a JSON list, or the prose if there are none; and the tools as offered."""
    parts = [result] if isinstance(result, str) else result
    calls = [
        {"name": name, "arguments": arguments}
        for part in parts
        if isinstance(part, dict)
        for name, arguments in part.items()
    ]
    if not calls:
        return "".join(parts), tools
    # Most APIs allow no dot in a name, and were given an underscore in its place.
    called = {call["name"] for call in calls}
    offered = []
    for tool in tools:
        without_dots = tool["name"].replace(".", "_")
        offered.append(tool | {"name": without_dots} if without_dots in called else tool)
    return json.dumps(calls, ensure_ascii=False), offered
