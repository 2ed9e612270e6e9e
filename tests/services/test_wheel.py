"""The built wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from support.project import ROOT

pytestmark = pytest.mark.services


def test_the_wheel_is_whole_and_works_beside_modules_of_the_same_names(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "env")
    python, (packages,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    subprocess.run(
        [*pip, "--python", python, "install", "--no-deps", *tmp_path.glob("*.whl")], check=True
    )
    # Our dependencies, but not the link to the checkout: a .pth file's own .pth files are not read.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    tracked = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, text=True).stdout
    shipped = ("selfcorrect/", "flows/", "sc_tasks/", "storage/", "sql/", "sc_core/")
    assert [
        n for n in tracked.split() if n.startswith(shipped) and not (packages / n).exists()
    ] == []

    home = shutil.copytree(ROOT / "examples" / "own_classes", tmp_path / "own")
    (home / "flows").mkdir()
    for name in ("storage.py", "flows/__init__.py"):
        (home / name).write_text("raise SystemExit('the wrong module')")
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "PYTHON"))}
    for command in (
        "train shouting.toml --run run",
        "audit run",
        "report run",
        "export run --out out",
    ):
        arguments = [python.with_name("selfcorrect"), *command.split()]
        done = subprocess.run(arguments, cwd=home, env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
