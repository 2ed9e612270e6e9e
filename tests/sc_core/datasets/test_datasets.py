import functools
import hashlib
import json
import threading
from collections import Counter
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from support.project import COMMONGEN, DATA, cli, needs_commongen, needs_data

from sc_core.base.errors import SelfcorrectError
from sc_core.datasets import sources


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@needs_commongen
def test_commongen_splits_share_no_set_and_validation_has_the_tests_mix(tmp_path):
    assert (
        "not the published file"
        not in cli("data", "commongen", "--from", COMMONGEN, "--out", tmp_path).err
    )
    train, small, validation, test = (
        [frozenset(row["concepts"]) for row in read(tmp_path / f"{name}.jsonl")]
        for name in ("train", "train-small", "validation", "test")
    )
    assert (len(test), Counter(map(len, validation))) == (993, {3: 198, 4: 100, 5: 100})
    assert set(small) < set(train)
    assert not (set(train) & set(validation) or set(train + validation) & set(test))
    learned, held_out = (
        {text for row in read(tmp_path / f"{name}.jsonl") for text in row["references"]}
        for name in ("train", "validation")
    )
    assert not learned & held_out
    assert "A student receives her diploma during the ceremony." in learned


@needs_data
def test_paragraphs_are_long_and_made_of_their_own_splits_sentences(tmp_path):
    cli("data", "grammar", "--from", DATA, "--out", tmp_path)
    for split in ("train", "validation", "test"):
        sentences, joined = (
            read(tmp_path / f"{kind}{split}.jsonl") for kind in ("", "paragraphs-")
        )
        assert min(len(row["draft"].split()) for row in joined) >= 90
        assert " ".join(row["references"][1] for row in sentences).startswith(
            " ".join(row["references"][1] for row in joined)
        )


def test_a_download_is_checked_and_kept(tmp_path, monkeypatch):
    (tmp_path / "owner/commit").mkdir(parents=True)
    (tmp_path / "owner/commit/a b.txt").write_text("rows")
    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        monkeypatch.setattr(sources, "GITHUB", f"http://127.0.0.1:{host.server_address[1]}")
        good = sources.Source(
            "set/a", "owner", "commit", "a b.txt", hashlib.sha256(b"rows").hexdigest()
        )
        assert good.text(None) == "rows"
        with pytest.raises(SelfcorrectError, match="wrong checksum"):
            sources.Source("set/a", "owner", "commit", "a b.txt", "0" * 64).text(None)
        with pytest.raises(SelfcorrectError, match=r"Cannot download.*--from"):
            sources.Source("set/a", "owner", "commit", "b.txt", "0" * 64).text(None)
        host.shutdown()
    assert good.text(None) == "rows"
