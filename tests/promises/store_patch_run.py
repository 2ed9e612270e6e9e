"""Train a tiny `patch` run on a log: store_patch_run.py FOLDER.

It is written by whichever selfcorrect is on PYTHONPATH. Its second iteration has new rows and
another value, and it is evaluated. The encoder has random weights.
"""

import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from store import tidy
from support.notices import LogProject, notices
from support.project import cli, write_rows

from sc_flows.private_server import prefect_api

SMALL = {
    "corrector.options.width": 16,
    "loop.iterations": 1,
    "loop.steps": 4,
    "loop.spoiled": 40,
    "loop.repairs": 4,
}


def store(folder):
    project = LogProject(folder, "encoder", SMALL, notices(50))
    shutil.copytree(Path(__file__).with_name("243ccf7") / "encoder", folder / "encoder")
    project.train()
    write_rows(project.log, notices(80))
    values = [{"use": "terms"}, {"use": "length", "min": 9}]
    project.configure({"loop.iterations": 2, "problem.values": values})
    project.train()
    cli("evaluate", project.run)
    tidy(folder, "run")


if __name__ == "__main__":
    with prefect_api():
        store(Path(sys.argv[1]).resolve())
