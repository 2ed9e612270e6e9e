import copy
import shutil

import pytest
from support import sayings


def copy_of(project, folder):
    copied = copy.copy(project)
    copied.folder = shutil.copytree(project.folder, folder / "project")
    copied.config, copied.run = copied.folder / "settings.toml", copied.folder / "run"
    copied.settings = dict(project.settings)
    return copied


@pytest.fixture(scope="session")
def trained_without_labels(tmp_path_factory, prefect):
    project = sayings.project_in(tmp_path_factory.mktemp("unlabelled"))
    project.said = project.train()
    return project


@pytest.fixture
def unlabelled(trained_without_labels, tmp_path):
    return copy_of(trained_without_labels, tmp_path)


@pytest.fixture(scope="session")
def judged(tmp_path_factory, prefect):
    """Tests only read it."""
    changes = {"evaluation.right": "sayings.py:right", "generator.kind": "sayings.py:Obedient"}
    project = sayings.project_in(tmp_path_factory.mktemp("judged"), changes)
    project.said = project.train()
    return project
