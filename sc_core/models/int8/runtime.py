"""ONNX Runtime's sessions. No other module imports it."""

import os
from pathlib import Path
from typing import Any

# Its official builds report to their maker, unless this is set before the import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def open_session(file: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Between passes the cores are torch's and the checker's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # It would keep a plan for every length of a pass.
    return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
