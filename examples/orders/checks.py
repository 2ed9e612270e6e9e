"""Is the JSON true to the order? This reads the order and the shop's catalogue: no gold answers."""

import json
import re
from pathlib import Path

CATALOGUE = json.loads(Path(__file__).with_name("catalogue.json").read_text())


def faithful(prompt: str, text: str, order: str) -> tuple[float, str]:
    """The share of fields that are right. It reads broken JSON too, to give partial credit."""
    words = re.findall(r"\w+", order)
    allowed = {
        "item": [word for word in words if word in CATALOGUE["items"]],
        "count": [word for word in words if word.isdigit()],
        "city": [word for word in words if word in CATALOGUE["cities"]],
    }
    given = dict(re.findall(r'"(\w+)":\s*"?([^",}\n]*)', text))
    wrong = [key for key in allowed if given.get(key, "").strip() not in allowed[key]]
    return 1 - len(wrong) / 3, f"take {', '.join(wrong)} from the order" if wrong else ""
