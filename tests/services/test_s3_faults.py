"""The real S3 client, against SeaweedFS and against a server that fails as it is told to."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sc_core.base.copies import refresh_copy, refresh_whole_copy
from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.base.remote import connected
from sc_storage.mirror.snapshot import Snapshot
from sc_storage.mirror.store import Store
from selfcorrect.api.locating import locate

pytestmark = pytest.mark.services
MIRROR, STATE = "s3://team/mirror", "/team/mirror/states/00000001.json"


class Handler(BaseHTTPRequestHandler):
    """Keeps what is put, and lists nothing. The server's `fault` may give a status and a code.

    Like some proxies, it never says `100 Continue`.
    """

    def answer(self):
        objects, path = self.server.objects, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        if fault := self.server.fault(self.command, path, body):
            self.refuse(*fault)
        elif "list-type" in self.path:
            self.send(200, b"<ListBucketResult></ListBucketResult>")
        elif self.command == "PUT" and self.headers["if-none-match"] and path in objects:
            self.refuse(412, "PreconditionFailed")
        elif self.command == "PUT":
            objects[path] = body
            self.send(200, b"")
        elif path in objects:
            self.send(200, objects[path])
        else:
            self.refuse(404, "NoSuchKey")

    do_GET = do_HEAD = do_PUT = answer

    def refuse(self, status, code):
        self.send(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode())

    def send(self, status, content):
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def faulty(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()


def commit():
    with connected(MIRROR) as (files, root):
        store = Store(MIRROR, files, root)
        store.commit(Snapshot("run", ()))
        return store.number


def load():
    return locate("s3://team/export")


def fetch():
    return refresh_copy("s3://team/logs")


@pytest.mark.parametrize("use", [commit, load, fetch])
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ((403, "AccessDenied"), "denied.*AWS_ACCESS_KEY_ID"),
        ((400, "InvalidToken"), "AWS_SESSION_TOKEN"),
        ((400, "ExpiredToken"), "AWS_SESSION_TOKEN"),
        ((404, "NoSuchBucket"), "no such bucket"),
        ((501, "NotImplemented"), "does not implement"),
    ],
)
def test_a_refusal_is_told_by_its_own_cause(faulty, use, fault, said):
    faulty.fault = lambda *_: fault
    with pytest.raises(SelfcorrectError, match=said) as raised:
        use()
    assert not isinstance(raised.value, TransientError) and "network" not in str(raised.value)


def test_a_server_with_no_conditional_write_is_named(faulty):
    faulty.fault = lambda method, path, _: path == STATE and (501, "NotImplemented")
    with pytest.raises(SelfcorrectError, match="501 to a conditional write"):
        commit()


def test_a_state_that_was_stored_before_a_500_is_our_own_and_anothers_is_not(faulty):
    def store_and_fail(method, path, body):
        if (method, path) == ("PUT", STATE) and STATE not in faulty.objects:
            faulty.objects[STATE] = body
            return 500, "InternalError"

    faulty.fault = store_and_fail
    assert commit() == 1
    faulty.objects[STATE] = b'{"layout": 1, "snapshot": "theirs"}'
    with pytest.raises(TransientError, match="Another machine"):
        commit()


def test_of_a_folder_only_the_rows_are_fetched_and_of_an_export_everything(s3):
    url = f"{s3.bucket()}/logs"
    names = {"a.jsonl", "verdicts/v.jsonl", "model.bin", ".hidden.jsonl", "old/b.jsonl"}
    for name in names:
        s3.files.pipe_file(f"{url}/{name}", b"{}")

    def held(copy):
        return {str(file.relative_to(copy)) for file in copy.rglob("*") if file.is_file()}

    assert held(refresh_copy(url)) == {"a.jsonl", "verdicts/v.jsonl"}
    assert held(refresh_whole_copy(url)) == names


@pytest.mark.parametrize("key", ["", "/logs", "/logs/*.jsonl"])
def test_a_missing_bucket_is_named(s3, key):
    with pytest.raises(SelfcorrectError, match="no such bucket"):
        refresh_copy(f"s3://absent{key}")


def test_a_real_server_takes_a_state_and_a_file_in_several_parts(s3, tmp_path):
    url, part_bytes = f"{s3.bucket()}/mirror", 5 << 20
    (large := tmp_path / "large").write_bytes(b"a" * (3 * part_bytes))
    with connected(url) as (files, root):
        Store(url, files, root).commit(Snapshot("run", ()))
        files.put_file(str(large), f"{root}-large", chunksize=part_bytes)
        assert Store(url, files, root).number == 1
    assert s3.files.cat_file(f"{url}-large") == large.read_bytes()
