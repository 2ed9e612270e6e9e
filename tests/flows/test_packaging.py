"""Our packages beside a user's own `flows`, `storage` and `sql`."""

import os
import re

from support.project import ROOT, spawn

USES_THEM = """
import flows, storage, sql
from plugins import *

class Mine(Adder):
    def prepare(self, examples):
        import storage.settings
        assert flows.MINE and storage.settings.MINE and sql.MINE
"""


def test_training_works_with_them_on_the_path_and_a_users_class_gets_its_own(project, tmp_path):
    for name in ("flows/__init__.py", "storage/__init__.py", "storage/settings.py", "sql.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("MINE = True")
    (project.folder / "mine.py").write_text(USES_THEM)
    project.configure({"corrector.kind": "mine.py:Mine", "loop.iterations": 1})
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = spawn(
        "train", project.config, "--run", project.run, env=os.environ | {"PYTHONPATH": path}
    )
    assert done.code == 0 and "Iteration 1 finished" in done.err, done.err


def test_the_entry_points_of_prefect_yaml_load(prefect):
    from prefect.flows import load_flow_from_entrypoint

    from sc_flows.deployments import FLOWS

    listed = re.findall(r"entrypoint: (\S+)", (ROOT / "prefect.yaml").read_text())
    assert [load_flow_from_entrypoint(name) for name in listed] == list(FLOWS)
