import dataclasses
import json
from pathlib import Path

import jax.numpy as jnp
import pytest

import jax_cann
from jax_cann import targets
from jax_cann._cli import main
from jax_cann._cli.targets import matrix
from tests.targets.calls import CHIPS, outer


def test_the_eight_chips_are_frozen_and_hashable():
    assert list(targets.names()) == CHIPS
    assert len({targets.get(name) for name in CHIPS}) == 8
    with pytest.raises(dataclasses.FrozenInstanceError):
        targets.get("mc62").name = "other"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (" KirinX90 ", "kirinx90"),
        ("Ascend310B4", "ascend310b"),
        ("ASCEND310P7", "ascend310p"),
        ("Ascend910B", "ascend910b"),
        ("Ascend910B4-1", "ascend910b"),
        ("Ascend910_9392", "ascend910_93"),
        ("Ascend950PR_9599", "ascend950"),
        ("ascend950dt_9581", "ascend950"),
        ("MC62CM12AA", "mc62"),
        ("Host", "host"),
    ],
)
def test_names_and_aliases(given, name):
    assert targets.get(given).name == name


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'Ascend310P2'. Did you mean 'ascend310p'\?.*kirin9030"):
        targets.get("Ascend310P2")
    with pytest.raises(TypeError, match="a name such as"):
        targets.get(910)


def test_a_derived_profile_routes_by_its_own_data():
    mine = dataclasses.replace(targets.get("kirinx90"), name="mine", aliases=["Mine1"])
    mine = mine.with_kernel("GER", dtypes=[jnp.float16, "float32"], precision_reduce=True)
    (record,) = jax_cann.explain(*outer(), targets=mine, precision_mode="allow_mix_precision")
    assert (record.target, record.route, record.compute_dtype) == ("mine", "ai_core", "float16")
    assert jax_cann.ger([2.0], [3.0], target=mine).item() == 6
    assert targets.get("kirinx90").kernel("ger").dtypes == ()
    with pytest.raises(ValueError, match="did you mean 'only_2d_bilinear'"):
        mine.with_kernel("grid_sample", conditions=["only_bilinear"])


def test_the_matrix_in_the_docs_is_current():
    page = (Path(__file__).parents[2] / "docs/chips.md").read_text(encoding="utf-8")
    assert matrix() in page, "paste the output of `jax-cann targets` into docs/chips.md"


@pytest.mark.parametrize("name", CHIPS)
def test_one_chip_in_full(capsys, name):
    main(["targets", name.upper()])
    text = capsys.readouterr().out
    assert text.startswith(f"{name}: ")
    assert ("DynamicFormat" in text) == name.startswith(("kirin", "ascend910"))
    assert ("inferred:" in text) == name.startswith(("kirin", "mc62", "ascend310b"))


def test_json(capsys):
    main(["targets", "--json"])
    chips = json.loads(capsys.readouterr().out)
    assert [chip["name"] for chip in chips] == CHIPS
    main(["targets", "Ascend310P3", "--json"])
    assert json.loads(capsys.readouterr().out) == chips[1]
    assert chips[1]["kernels"]["grid_sample"]["dtypes"] == ["float32"]


def test_a_mistyped_name_exits_with_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["targets", "kirin930"])
    assert "Did you mean 'kirin9030'?" in capsys.readouterr().err
