import functools
import gc
import os
import shutil
import signal

import certifi
import pytest
from hypothesis import settings as hypothesis_settings
from support.mock_server import MockServer
from support.models import save_model
from support.notices import LogProject
from support.processes import free_port
from support.project import Project, cli

from sc_core.settings.file import as_overrides, build_settings

gc.set_threshold(50_000)  # As the command does.
# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory, request):
    os.environ["SELFCORRECT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # Tests must never reach a server or a key of the developer's own.
    for name in ("PREFECT_API_URL", "OPENAI_API_KEY", "SELFCORRECT_API_KEY", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "WANDB_"))]:
        del os.environ[name]
    os.environ |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": "none",
        "AWS_SECRET_ACCESS_KEY": "none",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
    }
    if not any(test.get_closest_marker("services") for test in request.session.items):
        # These tests need no TLS, and each HTTP client would spend 70 ms reading certificates.
        first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
        (file := tmp_path_factory.mktemp("tls") / "one.pem").write_text(first + end)
        os.environ["SSL_CERT_FILE"] = str(file)


@pytest.fixture(scope="session")
def prefect(own_cache):
    """One private server for all flows. No test module may import Prefect before it is up."""
    from sc_flows.private_server import prefect_api

    with prefect_api():
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return functools.cache(lambda kind: str(save_model(tmp_path_factory.mktemp(kind), kind)))


@pytest.fixture
def make_settings(tmp_path):
    def make(changes=None):
        return build_settings(
            {"problem": {"kind": "lexical"}}, tmp_path, as_overrides(changes), "the test"
        )

    return make


@pytest.fixture
def project(tmp_path, prefect):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def finished(tmp_path_factory, prefect):
    """A project with a trained and evaluated run. Tests only read it."""
    project = Project(tmp_path_factory.mktemp("finished") / "project")
    project.train()
    cli("evaluate", project.run)
    return project


@pytest.fixture
def trained(project, finished):
    """A copy of that project, to change."""
    shutil.copytree(finished.run, project.run)
    return project


@pytest.fixture(scope="session")
def patched(tmp_path_factory, prefect, tiny):
    """A project whose `patch` corrector was trained on a log, and evaluated. Tests only read it."""
    project = LogProject(tmp_path_factory.mktemp("patched") / "project", tiny("encoder"))
    project.train()
    cli("evaluate", project.run)
    return project


@pytest.fixture
def server():
    mock = MockServer()
    yield mock
    mock.shutdown()
    mock.server_close()
