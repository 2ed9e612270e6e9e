"""Who may use the gateway.

With a key, whoever has it. With none, the programs on this machine, and no web page that the user
has not allowed: a browser lets any page send requests to loopback.
"""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from selfcorrect.gateway.options import VERDICT_KEY_VARIABLE, Options

#: Where Anthropic's and Azure's clients put a key.
KEY_HEADERS = ("x-api-key", "api-key")


def check_place(scope: Scope, headers: Headers, options: Options) -> None:
    """Refuse what a foreign web page sends. A key, if there is one, keeps it out anyway."""
    host, origin = headers.get("host", ""), headers.get("origin")
    if origin is not None and scope["method"] == "OPTIONS" and not _is_allowed(origin, options):
        raise _foreign_page(origin)  # A preflight carries no key.
    if options.key:
        return
    # A page can make its own name lead here, and then counts as being of our origin.
    if not _is_our_host(host, scope, options):
        raise HTTPException(
            403,
            f"The host {host!r:.100} is not this gateway's. To use that name, serve with a key, "
            "or with --allow-host.",
        )
    if origin is None:
        # A browser names no origin for an image or a link.
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise _foreign_page("another site")
    elif origin != f"{scope['scheme']}://{host}" and not _is_allowed(origin, options):
        raise _foreign_page(origin)


def check_key(headers: Headers, options: Options) -> None:
    if options.key and not _has_key(headers, options.key):
        raise HTTPException(
            401,
            "Send the gateway's key as `Authorization: Bearer KEY` or as `x-api-key`.",
            {"WWW-Authenticate": "Bearer"},
        )


def may_train(headers: Headers, options: Options) -> bool:
    """Whether this client's own words, a verdict or a draft, may become training data."""
    if options.verdict_key:
        return _has_key(headers, options.verdict_key)
    return _has_key(headers, options.key) if options.key else not options.is_open


def check_may_train(headers: Headers, options: Options) -> None:
    if may_train(headers, options):
        return
    if not options.verdict_key:
        check_key(headers, options)
    raise HTTPException(403, f"Verdicts need the key that is set as {VERDICT_KEY_VARIABLE}.")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _has_key(headers: Headers, key: str) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = [headers.get(name, "") for name in KEY_HEADERS]
    given += [token.strip()] if scheme.lower() == "bearer" else []
    # Starlette decodes headers as Latin-1, so this gives back the bytes that were sent.
    return any(secrets.compare_digest(each.encode("latin-1"), key.encode()) for each in given)


def _is_our_host(host: str, scope: Scope, options: Options) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    own_address = (scope.get("server") or [None])[0]
    if is_loopback(name) or name in (own_address, *options.hosts):
        return True
    # An open port may be reached at any address. Only a name can be made to lead here.
    return options.is_open and _address(name) is not None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_allowed(origin: str, options: Options) -> bool:
    return origin in options.origins or "*" in options.origins


def _foreign_page(origin: str) -> HTTPException:
    return HTTPException(
        403, f"Web pages from {origin:.100} may not use this gateway. --allow-origin allows one."
    )
