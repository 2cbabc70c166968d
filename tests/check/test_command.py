"""`jax-cann check`: its status, its screen, its JSON and the `atc` command."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from jax_cann._cli import main
from jax_cann.onnx import check
from tests.check.models import CHIP, LARGE, NORM, model, saved
from tests.test_cli import COMMAND


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path)
    np.savez("large.npz", x=LARGE)


def run(line):
    return subprocess.run([*COMMAND, "check", *line.split()], capture_output=True, text=True)


def test_a_model_that_holds(capsys):
    main(["check", "model.onnx", "--target", "ASCEND910b3", "--tolerance", "0.5%"])
    text = capsys.readouterr().out
    assert text.startswith("OK: model.onnx on ascend910b")
    assert "against 0.5%" in text
    assert "fusion" in text
    assert (
        "atc --framework=5 --model=model.onnx --output=model --soc_version=Ascend910B3"
        " --input_shape=x:1,3 --precision_mode=force_fp16\n"
    ) in text


def structure(value):
    if isinstance(value, dict):
        return {key: structure(each) for key, each in value.items()}
    return [structure(each) for each in value[:1]] if isinstance(value, list) else type(value)


def test_the_json_keeps_all_that_format_1_has():
    done = run(f"model.onnx --target {CHIP} --inputs large.npz --keep-dtype keep.cfg --json")
    found = json.loads(done.stdout)
    stored = json.loads((Path(__file__).parents[1] / "data/check_v1.json").read_text())
    assert (done.returncode, found["format"], found["ok"]) == (1, 1, False)
    assert structure(found) == structure(stored)
    assert (found["keep_dtype"], found["atc"]) == (stored["keep_dtype"], stored["atc"])
    assert found["keep_dtype"] == Path("keep.cfg").read_text().split()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"missing.onnx --target {CHIP}", "missing.onnx does not exist"),
        (f". --target {CHIP}", "is not a file"),
        (f"large.npz --target {CHIP}", "not an ONNX model"),
        (f"empty.onnx --target {CHIP}", "no ONNX graph"),
        ("model.onnx", "--target"),
        ("model.onnx --target ascend911b", "Did you mean 'ascend910b'"),
        (f"model.onnx --target {CHIP} --tolerance much", "no share"),
        (f"model.onnx --target {CHIP} --inputs missing.npz", "missing.npz does not exist"),
        (f"model.onnx --target {CHIP} --cann-home .", "has no tables"),
    ],
)
def test_what_cannot_be_used_is_one_line_and_status_2(capsys, line, cause):
    Path("empty.onnx").touch()
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["check", *line.split()])
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), cause in err) == ("", 1, True)


def test_names_stay_text_in_the_command_and_on_the_screen(tmp_path):
    odd, given = "it's $(a b) `c`", model(NORM)
    given.graph.input[0].name = given.graph.node[0].input[0] = odd
    given.graph.node[1].name = "\x1b[2Jsquare"
    (path := tmp_path / f"{odd}.onnx").write_bytes(given.SerializeToString())
    report = check(path, CHIP, inputs=[LARGE])
    options = dict(word.split("=", 1) for word in shlex.split(report.atc)[1:])
    assert (options["--model"], options["--input_shape"]) == (str(path), f"{odd}:1,3")
    assert options["--output"] == "it_s___a_b___c_"
    assert "\x1b" not in str(report)
    assert "[2Jsquare" in str(report)


def test_an_input_that_atc_cannot_name_is_left_out_with_a_note():
    given = model(NORM)
    given.graph.input[0].name = given.graph.node[0].input[0] = "a:1;b"
    report = check(given, CHIP)
    assert "--input_shape" not in report.atc
    assert any("leaves out ['a:1;b']" in note for note in report.notes)


def test_many_problems_fit_a_screen():
    given = model(NORM)
    for number in range(300):
        domain, name = f"domain{number % 30}", f"{'layer/' * 30}{number}"
        given.graph.node.append(helper.make_node(f"Op{number}", ["x"], [name], name, domain=domain))
    lines = str(check(given, CHIP)).splitlines()
    assert lines[0].startswith("NOT OK: model.onnx on ascend910b: 300 nodes refused")
    assert len(lines) <= 36
    assert all(len(line) <= 100 for line in lines if not line.startswith("atc"))
