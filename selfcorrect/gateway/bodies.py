"""Reading a request's body, within limits on its size and its time."""

import asyncio
import gzip
import io
import json
import zlib
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from sc_core.base.errors import SelfcorrectError
from sc_core.data.formats import check_limits

MAX_BODY_BYTES = 1 << 20
#: A forwarded request may hold images.
MAX_FORWARDED_BYTES = 32 << 20
BODY_SECONDS = 60


async def read_content(request: Request, most: int) -> bytes:
    content, size = bytearray(), 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                size += len(chunk)
                # A little past the limit is read and dropped, or the client would not hear the 413.
                if size > most + 32 * MAX_BODY_BYTES:
                    break
                content += chunk if size <= most else b""
    except ClientDisconnect:
        raise HTTPException(400, "The request was broken off.") from None
    except TimeoutError:
        raise HTTPException(408, f"The request took over {BODY_SECONDS} s to arrive.") from None
    check_size(size, most)
    return bytes(content)


async def unzipped(request: Request, content: bytes, most: int) -> bytes:
    """The limit holds for what the body unpacks to, too."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity"):
        return content
    if encoding not in ("gzip", "x-gzip"):
        said = f"The Content-Encoding {encoding!r:.40} is not supported. Use gzip, or none."
        raise HTTPException(415, said, {"Accept-Encoding": "gzip"})
    try:
        content = await asyncio.to_thread(gzip.GzipFile(fileobj=io.BytesIO(content)).read, most + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}.") from None
    check_size(len(content), most)
    return content


def check_size(size: int, most: int) -> None:
    if size > most:
        raise HTTPException(413, f"A request may have at most {most:,} bytes.")


def read_object(content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise SelfcorrectError(f"The body is no usable JSON: {error}.") from error
    if not isinstance(body, dict):
        raise SelfcorrectError('The body must be one JSON object, such as {"prompt": "..."}.')
    return body


def as_row(body: dict[str, Any], content: bytes) -> dict[str, Any]:
    """What we answer ourselves is held to the limits of a row."""
    check_size(len(content), MAX_BODY_BYTES)
    try:
        check_limits(body)
    except ValueError as error:
        raise SelfcorrectError(f"The body is no usable JSON: {error}.") from error
    return body
