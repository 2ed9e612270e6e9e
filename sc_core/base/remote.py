"""Addresses such as `s3://bucket/key`, through fsspec. Keys and endpoint are botocore's to find."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, TypeVar

from sc_core.base.errors import SelfcorrectError, describe, missing_extra
from sc_core.base.s3_errors import explained, is_missing_bucket

Item = TypeVar("Item")
TRANSFERS = 8


def is_url(name: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", name))


def check_url(name: str) -> str:
    """Raises ValueError, without the name, which may hold a secret. A path passes."""
    if is_url(name) and not re.fullmatch(r"(s3://[\w.-]+|file://)(/.*)?", name):
        raise ValueError(
            "an address must be s3://bucket/key or file:///path. Keys belong in "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL"
        )
    return name


@contextmanager
def connected(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and the path in it. Whatever fails meanwhile is said of the address."""
    import fsspec

    try:
        protocol = check_url(url).partition("://")[0]
        # fsspec's caches would keep a long-lived process from seeing new files.
        uncached = {"skip_instance_cache": True, "use_listings_cache": False}
        options = {"session": _s3_session()} if protocol == "s3" else {"auto_mkdir": True}
        files = fsspec.filesystem(protocol, **uncached, **options)
    except ValueError as error:
        raise SelfcorrectError(f"Cannot use that name: {error}.") from None
    except ImportError:
        raise missing_extra(url, "s3") from None
    try:
        yield files, fsspec.core.strip_protocol(url)
    except SelfcorrectError:
        raise
    except Exception as error:
        if protocol == "file":
            raise SelfcorrectError(f"Cannot use {url} ({describe(error)}).") from error
        raise explained(url, error) from error


def _s3_session() -> Any:
    """Its uploads ask for no `100 Continue`, for which the client would wait without end."""
    from aiobotocore.session import AioSession
    from botocore.handlers import add_expect_header

    session = AioSession()
    session.unregister("before-call.s3", add_expect_header)
    return session


def info_of(files: Any, path: str) -> dict[str, Any] | None:
    """None if nothing is there. fsspec's `isfile` would say so of a refusal too."""
    try:
        return dict(files.info(path))
    except (FileNotFoundError, NotADirectoryError) as error:
        if is_missing_bucket(error):
            raise
        return None


def is_inside(name: str) -> bool:
    """Whether a name from elsewhere stays below the folder that it is joined to."""
    return not re.search(r"^/|\\|^\w:", name) and ".." not in PurePosixPath(name).parts


def transfer_all(transfer: Callable[[Item], object], items: Iterable[Item]) -> None:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(transfer, items))
