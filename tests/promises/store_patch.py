"""Export a tiny `patch` corrector of refund notes: store_patch.py FOLDER.

It is written by whichever selfcorrect is on PYTHONPATH. The encoder has random weights.
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from support.project import cli
from support.refunds import refund_project

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        encoder = Path(__file__).with_name("243ccf7") / "encoder"
        project = refund_project(Path(scratch, "project"), encoder.resolve())
        project.train()
        cli("export", project.run, "--out", sys.argv[1])
