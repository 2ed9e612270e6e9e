"""The generator's server: what is sent to it, and what of its answers a client may see."""

import re
import threading
import time
import urllib.request
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from sc_core.base.errors import SelfcorrectError
from sc_core.generators.client import Client
from sc_core.generators.keys import OPENAI_ACCOUNT, credentials_for
from sc_core.generators.parameters import Body, thinking_switches
from sc_core.generators.replies import Failure
from sc_core.settings.sections import Settings

#: The model that `/v1/models` lists. It stands for the generator as the settings describe it.
MODEL = "selfcorrect"
CONNECT_SECONDS = 10
#: Under the 5 s after which uvicorn and llama.cpp hang up, which would fail a request just sent.
KEEP_ALIVE_SECONDS = 4
#: A kept connection that fails so soon was closed before our request, which so is not paid for.
CLOSED_SECONDS = 0.25
#: Headers that are about one connection, or about an encoding that we undo.
_OWN = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("proxy-authenticate", "proxy-authorization", "content-length", "content-encoding"),
}
_UNSENT = _OWN | {"host", "accept-encoding", "content-type", "cookie", "origin", "referer"}
_UNSHOWN = _OWN | {"date", "server", "set-cookie", "alt-svc", "strict-transport-security"}
#: A key, and the headers that say which of its accounts pays.
_CREDENTIALS = {
    *("authorization", "api-key", "x-api-key", "x-goog-api-key"),
    *("anthropic-workspace-id", *OPENAI_ACCOUNT),
}
#: How our own headers begin. The upstream may be a gateway too.
OURS = "x-selfcorrect"
ANTHROPIC_HOST = "api.anthropic.com"
#: OpenAI's and Anthropic's clients would send a request that timed out twice more, and pay for it.
NO_RETRY = {"x-should-retry": "false"}
#: Their default limit is the same as ours, so we give up a little early, while they still listen.
EARLY = 0.99


class UpstreamError(SelfcorrectError):
    """The status is the one for our client."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def new_session() -> aiohttp.ClientSession:
    # With a limit on connections, requests that hang would make others wait.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(_note_reuse)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[tracing]
    )


async def _note_reuse(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
    if context.trace_request_ctx is not None:
        context.trace_request_ctx["is_reused"] = True


async def _answer_to(
    request: Callable[..., Awaitable[aiohttp.ClientResponse]], may_resend: bool
) -> aiohttp.ClientResponse:
    """llama.cpp hangs up after a stream with no word of it, just as our retry is sent there."""
    while True:
        began, connection = time.monotonic(), {"is_reused": False}
        try:
            return await request(trace_request_ctx=connection)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
            was_closed = connection["is_reused"] and time.monotonic() - began < CLOSED_SECONDS
            if not (was_closed and may_resend):
                raise


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.section = settings, settings.generator
        self.url = (self.section.base_url or "").rstrip("/")
        self.credentials = credentials_for(self.url, self.section.api_key_env)
        self.key = self.credentials.key
        place = urlsplit(self.url)
        self.is_anthropic = place.hostname == ANTHROPIC_HOST
        # aiohttp's `trust_env` would look this up in a thread for every request.
        self.proxy = _proxy_for(self.url) if self.url else None
        hidden = [re.escape(each) for each in (self.url, place.netloc, place.hostname) if each]
        if self.key:  # OpenAI quotes a refused key with stars for its middle.
            hidden += [re.escape(self.key), re.escape(self.key[:3]) + r"[\w-]*\*{3,}[\w-]*"]
        # In JSON, a letter before the secret may be the end of an escape.
        start = r"(?:(?<![^\W_])|(?<=\\[nrt]))"
        self._secret = re.compile(rf"{start}(?:{'|'.join(hidden) or '(?!)'})(?![^\W_])")

    def hide(self, text: str) -> str:
        """An error's text without the upstream's address or key."""
        return self._secret.sub("***", text)

    def hide_in(self, content: bytes) -> bytes:
        return self.hide(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def headers_for(self, given: Mapping[str, str], key_is_ours: bool) -> dict[str, str]:
        """The client's key goes upstream only if it is not meant for us, and we have none."""
        dropped = _UNSENT | _CREDENTIALS if key_is_ours or self.key else _UNSENT
        headers = {"content-type": "application/json"}
        for name, cell in given.items():
            if name not in dropped and not name.startswith(OURS):
                headers[name] = f"{headers[name]}, {cell}" if name in headers else cell
        if not self.key:
            return headers
        # Of the other servers with Anthropic's API, some read one header and some the other.
        is_for_messages = "anthropic-version" in headers
        if is_for_messages:
            headers["x-api-key"] = self.key
        if not (is_for_messages and self.is_anthropic):
            headers["authorization"] = f"Bearer {self.key}"
        return headers | self.credentials.headers

    def shown(self, headers: Iterable[tuple[str, str]]) -> dict[str, str]:
        return {
            name.lower(): cell
            for name, cell in headers
            if name.lower() not in _UNSHOWN
            and not name.lower().startswith(OURS)
            and cell.isascii()
            and not self._secret.search(cell)
        }

    def as_configured(self, request: Body, is_chat: bool) -> Body:
        """A request for `MODEL`, with the settings' model, and their choices where it has none."""
        section = self.section
        own: Body = {}
        if is_chat:
            own = thinking_switches(section.thinking, section.max_new_tokens) | section.options
            has_limit = "max_completion_tokens" in own | request
            if self.settings.is_changed("generator.max_new_tokens") and not has_limit:
                own.setdefault("max_tokens", section.max_new_tokens)
            if section.stop and not section.thinking:
                own.setdefault("stop", section.stop)
        return own | request | ({"model": section.model} if section.model else {})

    @asynccontextmanager
    async def post(
        self,
        session: aiohttp.ClientSession | None,
        path: str,
        content: bytes,
        headers: dict[str, str],
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self.send(session, "POST", f"{self.url}/{path}", content, headers) as response:
            if 300 <= response.status < 400:
                raise UpstreamError(502, "The upstream redirects. Check generator.base_url.")
            yield response

    @asynccontextmanager
    async def send(
        self,
        session: aiohttp.ClientSession | None,
        method: str,
        url: str | URL,
        content: bytes | AsyncIterable[bytes] | None,
        headers: dict[str, str],
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """With no session, as under a test client that runs no lifespan, it opens its own."""
        seconds = self.section.request_seconds
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=EARLY * seconds)
        try:
            async with AsyncExitStack() as stack:
                session = session or await stack.enter_async_context(new_session())
                request = partial(
                    session.request,
                    method,
                    url,
                    data=content,
                    headers=headers,
                    timeout=timeout,
                    proxy=self.proxy,
                    allow_redirects=False,
                    skip_auto_headers=["content-type"],
                )
                may_resend = not isinstance(content, AsyncIterable)
                yield await stack.enter_async_context(await _answer_to(request, may_resend))
        except aiohttp.SocketTimeoutError as error:
            said = f"The upstream was silent for {seconds:g} s (generator.request_seconds)."
            raise UpstreamError(504, said, NO_RETRY) from error
        except aiohttp.ClientError as error:
            # Its message holds the address.
            said = f"The upstream gave no whole answer ({type(error).__name__})."
            raise UpstreamError(502, said) from error


def _proxy_for(url: str) -> str | None:
    """The one that the generator's own client takes from the environment."""
    place, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(place.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(place.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise SelfcorrectError(
            f"The gateway cannot use a {scheme} proxy. Set {place.scheme.upper()}_PROXY to an "
            "HTTP proxy, or add the upstream's host to NO_PROXY."
        )
    return proxy


class ServingClient(Client):
    """For rows, which are drafted as in training. Here, one row's trouble is its own."""

    _thread = threading.local()

    @property
    def quiet_until(self) -> float:
        return float(getattr(self._thread, "quiet_until", 0.0))

    @quiet_until.setter
    def quiet_until(self, moment: float) -> None:
        self._thread.quiet_until = moment

    def _answers_another_prompt(self, sent: Body, halt: threading.Event) -> bool:
        return False

    def _fatal(self, failure: Failure, attempts: int) -> Exception:  # type: ignore[override]
        if failure.blames_request and not failure.is_transient:
            return failure  # The row is declined, with the upstream's reason.
        if failure.status is None and "Timeout" in failure.message:
            return UpstreamError(504, "The upstream took past generator.request_seconds.", NO_RETRY)
        if failure.status is None:
            return UpstreamError(502, "The upstream gave no usable answer.")
        wait = {"Retry-After": f"{max(failure.retry_after, 0):.0f}"} if failure.retry_after else {}
        status = 502 if failure.status >= 500 else failure.status
        return UpstreamError(status, f"The upstream answered: {failure.message}", wait)
