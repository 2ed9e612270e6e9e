"""One upstream and two gateways for each file, as starting a checker takes a while."""

import pytest
from support.apis import APIS
from support.gateway import configure
from support.listening import listening, no_checker
from support.mock_server import MockServer

from selfcorrect.gateway import streaming
from selfcorrect.gateway.traffic import TrafficLog


@pytest.fixture(scope="module")
def upstream():
    mock = MockServer()
    yield mock
    mock.shutdown()
    mock.server_close()


@pytest.fixture
def server(upstream):
    for seen in (upstream.requests, upstream.headers, upstream.paths, upstream.keys):
        seen.clear()
    return upstream


@pytest.fixture(scope="module")
def plain(upstream, tmp_path_factory):
    """It has no checker."""
    yield from _logging(None, tmp_path_factory.mktemp("log"), *no_checker(upstream.url))


@pytest.fixture(scope="module")
def cats(upstream, tmp_path_factory):
    """Its checker wants the word "cat"."""
    config = configure(tmp_path_factory.mktemp("task"), upstream)
    yield from _logging(config, tmp_path_factory.mktemp("log"))


def _logging(config, folder, *overrides):
    traffic = TrafficLog(folder, 1 << 26)
    with listening(config, *overrides, traffic=traffic) as client:
        client.log = folder
        yield client
    traffic.close()


@pytest.fixture(autouse=True)
def outcome_as_a_header(monkeypatch):
    """However busy this machine is."""
    monkeypatch.setattr(streaming, "HEADER_SECONDS", 60)


@pytest.fixture(params=APIS, ids=repr)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
