import dataclasses
from pathlib import Path

import pytest

from delegate.delegation.options import Options


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("precision", "half"),
        ("selection", None),
        ("device", 1.5),
        ("device", True),
        ("max_delegated_partitions", -1),
        ("min_nodes_per_partition", "2"),
        ("exclude_ops", ["Add"]),
        ("exclude_ops", 3),
        ("exclude_ops", [["ADD"]]),
        ("max_partitions", 1),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Options.from_keywords({name: value})


def test_strings_mean_what_keywords_do():
    options = Options(device=1, max_delegated_partitions=2, exclude_ops=["ADD", "MUL"], schedules="gpu")
    assert Options.from_strings({name: str(value) for name, value in vars(options).items()}) == options
    assert Options.from_strings({"exclude_ops": "ADD, MUL"}).exclude_ops == ("ADD", "MUL")


def test_one_name_is_not_a_list_of_letters():
    assert Options(exclude_ops="ADD").exclude_ops == ("ADD",)


def test_the_manual_lists_every_option():
    page = (Path(__file__).resolve().parents[2] / "docs" / "delegate.md").read_text()
    assert [field.name for field in dataclasses.fields(Options) if f"`{field.name}`" not in page] == []
