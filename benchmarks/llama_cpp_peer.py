"""llama.cpp as a peer, built for this machine. docs/performance.md says how to build it.

`llama-server` and `llama-quantize` must be on the PATH, and the `gguf` package installed.
"""

import io
import json
import platform
import re
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.processes import answers, background, free_port

#: Of its kinds of n-gram speculation, the one that looks in the prompt. These sizes were the
#: fastest on training drafts, as was going without flash attention.
NGRAM = (
    *("--spec-type", "ngram-simple"),
    *("--spec-ngram-simple-size-n", "4", "--spec-ngram-simple-size-m", "32"),
)
#: At this level the server prints how it was built.
TRACE = ("--log-verbosity", "4")


def write_models(folder, scratch):
    """The files of a SmolLM2 folder, by their precision."""
    from support.gguf_files import write_gguf

    exact = write_gguf(folder, scratch / "float32.gguf", half=False)
    rounded = scratch / "Q8_0.gguf"
    subprocess.run(["llama-quantize", exact, rounded, "q8_0"], check=True, capture_output=True)
    return {"float32": exact, "Q8_0": rounded}


def build_flags(model):
    with _server(model, 1, TRACE) as (_, output):
        return require_vector_instructions(output(), _vector_instructions())


def require_vector_instructions(log, needed):
    """The build's flags. A packaged build may lack the CPU's, and be several times as slow."""
    line = re.search(r"system_info.*", log)
    flags = re.findall(r"(\w+) = 1 \|", line[0].partition("|")[2] + " |") if line else []
    if needed and needed not in flags:
        raise SystemExit(
            f"This llama.cpp was built without {needed}, which this CPU has. Its flags are: "
            f"{' '.join(flags) or 'none'}. Build it as docs/performance.md says."
        )
    return flags


def _vector_instructions():
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "NEON"
    best = torch.backends.cpu.get_cpu_capability()
    return best if best.startswith("AVX") else None


@contextmanager
def llama_cpp(model, threads, *flags):
    """Greedy decoding, from ids and a limit to the new ids. It keeps the last prompt's prefix."""
    with _server(model, threads, flags) as (url, _):

        def write(ids, limit):
            body = {"prompt": ids, "n_predict": limit, "temperature": 0, "return_tokens": True}
            body |= {"samplers": ["top_k"], "top_k": 1}
            request = urllib.request.Request(f"{url}/completion", json.dumps(body).encode())
            with urllib.request.urlopen(request) as response:
                reply = json.load(response)
            return reply["tokens"][:-1] if reply["stop_type"] == "eos" else reply["tokens"]

        yield write


@contextmanager
def _server(model, threads, flags):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", port, "-t", threads]
    command += ["-np", 1, "-c", 2048, "--cache-ram", 0, "--flash-attn", "off", *flags]
    with ExitStack() as stack:
        output = stack.enter_context(background(command, lambda _: answers(f"{url}/health")))
        try:
            yield url, output
        finally:
            with redirect_stdout(io.StringIO()):  # The server's last lines are printed as it ends.
                stack.close()
