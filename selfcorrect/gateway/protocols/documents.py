"""JSON as it goes over the wire. An answer that is written anew keeps the digits of its numbers."""

import json
import re
from typing import Any

from sc_core.exact.documents import Number, write_json

# As lax as the official clients, which take NaN and a repeated key.
_DECODER = json.JSONDecoder(parse_float=Number)
#: Some clients take U+2028 for the end of a line, and half a surrogate pair has no UTF-8.
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def decoded(content: bytes | str) -> Any:
    return _DECODER.decode(content if isinstance(content, str) else content.decode("utf-8-sig"))


def encoded(document: Any) -> bytes:
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], write_json(document)).encode()
