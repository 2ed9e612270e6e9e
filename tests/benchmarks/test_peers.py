"""A benchmark refuses a peer that is built to lose."""

import pytest
from support.project import ROOT

PLAIN = "system_info: n_threads = 1 / 2 | CPU : LLAMAFILE = 1 | OPENMP = 1 | REPACK = 1 | "


@pytest.fixture
def require(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from llama_cpp_peer import require_vector_instructions

    return require_vector_instructions


def test_a_build_with_the_vector_instructions_gives_its_flags(require):
    native = PLAIN.replace("CPU :", "CPU : AVX = 1 | AVX2 = 1 |")
    assert require(native, "AVX2") == ["AVX", "AVX2", "LLAMAFILE", "OPENMP", "REPACK"]


@pytest.mark.parametrize("log", [PLAIN, "a log that does not say"])
def test_a_build_without_them_is_refused(require, log):
    with pytest.raises(SystemExit, match="built without AVX2"):
        require(log, "AVX2")
