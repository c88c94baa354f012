import pytest

from delegate.tools.running.labels import parse_labels

NAMES = {0: "café", 1: "tench, Tinca tinca", 2: "8 ball"}


@pytest.mark.parametrize(
    "text",
    [
        "café\ntench, Tinca tinca\n8 ball",
        "\ufeffcafé\r\ntench, Tinca tinca\r\n8 ball\r\n\r\n",
        "café \rtench,\xa0Tinca tinca\r\t8 ball\r",
        "\ufeff0  café\r\n1  tench, Tinca tinca\r\n2  8 ball\r\n",
        "2:8 ball\n\n0: café\n1 : tench, Tinca tinca\n",
        "0\tcafé\n1\ttench, Tinca tinca\n2\t8 ball\n",
        '"0","café"\n"1","tench, Tinca tinca"\n"2","8 ball"\n',
        "0,café,\n1,tench, Tinca tinca,\n2,8 ball,\n,,\n",
        "0.0,café\n1.0,tench, Tinca tinca\n2.0,8 ball\n",
        "0;café\n1;tench, Tinca tinca\n2;8 ball\n",
    ],
)
def test_ordinary_forms_give_the_same_labels(text):
    labels = parse_labels(text.encode(), "file")
    assert (labels.names, labels.misfit(3)) == (NAMES, None)


def test_a_plain_file_keeps_the_place_of_each_line():
    assert parse_labels(b"1\n\n2\n,\n", "file").names == {0: "1", 2: "2", 3: ","}


def test_only_an_indexed_file_may_leave_classes_out():
    assert parse_labels(b"0 a\n5 b\n", "file").misfit(9) is None
    assert "index 3, but the model's run from 0 to 2" in parse_labels(b"1 a\n2 b\n3 c\n", "file").misfit(3)
    assert "3 lines, but the model has 2 classes" in parse_labels(b"background\na\nb\n", "file").misfit(2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "has no labels"),
        ("a\ncafé".encode("latin-1"), "line 2: this is not UTF-8"),
        ("a\nb".encode("utf-16"), "not UTF-8"),
        ("a\nb".encode("utf-16-le"), "not UTF-8"),
        (b"id,name\n0,a\n1,b\n", "line 1: 'id,name' needs an index"),
        (b"0 a\n0 b\n", "line 2: index 0 has a label already"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(content, message):
    with pytest.raises(ValueError, match=message):
        parse_labels(content, "file")
