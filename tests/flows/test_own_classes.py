import shutil

import pytest
from support.project import ROOT, cli, final

import selfcorrect


@pytest.mark.parametrize("place", ["shouting.py", "shouting"])
def test_a_problem_a_generator_and_a_corrector_from_outside(tmp_path, prefect, place):
    home = shutil.copytree(ROOT / "examples" / "own_classes", tmp_path / "own")
    config = home / "shouting.toml"
    config.write_text(config.read_text().replace("shouting.py:", f"{place}:"))
    (metrics,) = cli("train", config, "--run", tmp_path / "run", "--json").json()
    assert final(metrics, "corrector")["value"] == 1 > final(metrics, "resampling")["value"]
    cli("export", tmp_path / "run", "--out", tmp_path / "export")
    shutil.rmtree(home)
    corrector = selfcorrect.load(tmp_path / "export")
    assert corrector.correct("a gate", draft="NOW open the GATE").text == "now open the gate"
