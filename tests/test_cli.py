import re
import subprocess
import sys

import matplotlib.image
import pytest

from jax_cann._cli import main
from jax_cann._core import library


def test_demo(tmp_path, capsys):
    picture = tmp_path / "my demo.png"
    main(["demo", "--output", str(picture)])
    text = capsys.readouterr().out
    figures = dict(re.findall(r"^  (\w+) +([\d.]+)", text, re.M))
    assert float(figures["after"]) < 8 < 35 < float(figures["before"])
    assert {"jax", "native"} <= set(figures)
    chips = {
        chip: rest
        for chip, *rest in re.findall(r"^\| (\w+) +\| (ai_\w+) +\| (\w+) +\| (\S+)", text, re.M)
    }
    assert len(chips) == 8
    assert chips["ascend310p"] == ["ai_cpu", "float32", figures["after"]]
    assert chips["ascend950"][:2] == ["ai_core", "float16"]
    assert float(chips["ascend950"][2]) != float(figures["after"])
    assert matplotlib.image.imread(picture).shape[1] == 1200


def test_demo_explains_an_unwritable_picture(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--output", str(tmp_path / "missing" / "demo.png")])
    assert "cannot save" in capsys.readouterr().err


def test_info(capsys):
    main(["info"])
    text = capsys.readouterr().out
    assert re.search(r"extension +loaded", text)
    assert re.search(rf"instruction set +{library.extension.active_instruction_set()} ", text)
    assert re.search(r"threads +[1-9]", text)


def test_info_says_why_the_extension_is_missing(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(library, "extension", None)
        patch.setattr(library, "why_unavailable", library._why_missing())
        main(["info"])
    assert re.search("not loaded, because .*pip install", capsys.readouterr().out)


def test_the_demo_names_the_file_that_it_wrote(tmp_path, capsys):
    main(["demo", "--output", str(tmp_path / "picture")])
    assert f"Saved {next(tmp_path.iterdir())}\n" in capsys.readouterr().out


COMMAND = [sys.executable, "-c", "from jax_cann._cli import main; main()"]


@pytest.mark.parametrize(
    ("name", "value"), [("ISA", "scalar"), ("TARGET", "ascend950"), ("LOWERING", "native")]
)
@pytest.mark.slow
def test_a_bad_variable_is_one_line(monkeypatch, name, value):
    monkeypatch.setenv(f"JAX_CANN_{name}", "wrong")
    done = subprocess.run([*COMMAND, "info"], capture_output=True, text=True)
    assert done.returncode == 2
    assert re.fullmatch(rf"jax-cann: JAX_CANN_{name}.*{value}.*\n", done.stderr)


def test_a_closed_pipe_is_quiet():
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "targets", "--json"], stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
