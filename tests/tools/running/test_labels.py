import pytest

from delegate.tools.running.labels import LabelFile

NAMES = {0: "café", 1: "tench, Tinca tinca", 2: "8 ball"}


def names(text, classes):
    return LabelFile.decode(text.encode() if isinstance(text, str) else text, "file").names(classes)


@pytest.mark.parametrize("classes", [3, None])
@pytest.mark.parametrize(
    "text",
    [
        "café\ntench, Tinca tinca\n8 ball",
        "\ufeffcafé\r\ntench, Tinca tinca\r\n8 ball\r\n\r\n",
        "café \rtench,\xa0Tinca tinca\r\t8 ball\r",
        'café\n"tench, Tinca tinca"\n8 ball\n',
        "\ufeff0  café\r\n1  tench, Tinca tinca\r\n2  8 ball\r\n",
        "2:8 ball\n\n0: café\n1 : tench, Tinca tinca\n",
        "0 - café\n1 - tench, Tinca tinca\n2 - 8 ball\n",
        "2\t8 ball\n0\tcafé\n1\ttench, Tinca tinca\n",
        '"0","café"\n"1","tench, Tinca tinca"\n"2","8 ball"\n',
        "0,café,\n1,tench, Tinca tinca,\n2,8 ball,\n,,\n",
        "0.0,café\n1.0,tench, Tinca tinca\n2.0,8 ball\n",
        "0.000e+00,café\n1.000e+00,tench, Tinca tinca\n2.000e+00,8 ball\n",
        "0;café\n1;tench, Tinca tinca\n2;8 ball\n",
        "sep=;\n0;café\n1;tench, Tinca tinca\n2;8 ball\n",
        'café,0\n"tench, Tinca tinca",1\n8 ball,2\n',
        "id name\n0 café\n1 tench, Tinca tinca\n2 8 ball\n",
        "# The classes\nnames:\n  0: café\n  1: tench, Tinca tinca\n  2: 8 ball\n",
        'index,mid,display_name\n0,/m/09x0r,café\n1,/m/0ytgt,"tench, Tinca tinca"\n2,/m/01h8n0,8 ball\n',
        "id,name\n2,8 ball\n0,café\n1,tench, Tinca tinca\n",
        ',name\n0,café\n1,"tench, Tinca tinca"\n2,8 ball\n',
        "Classes;;\n;;\nName;Count;Class ID\n8 ball;70;2\ncafé;1;0\ntench, Tinca tinca;5;1\n;;\n",
        "Nr\tKlasse\n0\tcafé\n1\ttench, Tinca tinca\n2\t8 ball\n",
        'name,count\ncafé,7\n"tench, Tinca tinca",9\n8 ball,1\n',
        '[\n  "caf\\u00e9",\n  "tench, Tinca tinca",\n  "8 ball"\n]\n',
        '{"2": "8 ball", "0": "café", "1": "tench, Tinca tinca"}',
        '{"8 ball": 2, "café": 0, "tench, Tinca tinca": 1}',
        "{0: 'café',\n 1: 'tench, Tinca tinca',\n 2: '8 ball'}",
    ],
)
def test_ordinary_forms_give_the_same_labels(text, classes):
    assert names(text, classes) == NAMES


@pytest.mark.parametrize(
    "text",
    [
        "label\ncafé\ntench, Tinca tinca\n8 ball\n",
        "café\n\ntench, Tinca tinca\n\n8 ball\n",
        "id,name\n1,café\n2,tench, Tinca tinca\n3,8 ball\n",
    ],
)
def test_the_count_of_classes_shows_a_heading_or_spacing_or_counting_from_one(text):
    assert names(text, 3) == NAMES


@pytest.mark.parametrize(
    "labels",
    [
        ["20 km/h", "30 km/h", "50 km/h", "stop"],
        ["1 finger", "2 fingers", "3 fingers", "0 fingers"],
        ["0 fingers", "1 finger", "2 fingers"],
        ["1 star", "0 stars"],
        ["1 euro", "2 dollars", "3 pounds"],
        ["5 euro", "5 pounds", "coin"],
        ["10 downing street", "7 eleven", "747 jet"],
        ["4:3", "16:9", "1:1"],
        ["1,000 yen", "5,000 yen", "2,000 yen"],
        ["3", "1", "2", "0"],
        ["Boeing, 747", "Airbus, 380"],
        ["name, title", "cat, feline"],
        ["label", "cat"],
        ["[PAD]", "[UNK]", "{"],
    ],
    ids=" | ".join,
)
def test_labels_that_look_like_something_else_stay_whole_and_in_place(labels):
    assert names("\n".join(labels), len(labels)) == dict(enumerate(labels))


def test_a_plain_file_keeps_the_place_of_each_line():
    assert names("1\n\n2\n,\n", 4) == {0: "1", 2: "2", 3: ","}


@pytest.mark.parametrize("classes", [9, None])
def test_an_indexed_file_may_leave_classes_out(classes):
    assert names("0 a\n5 b\n", classes) == {0: "a", 5: "b"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "has no labels"),
        ("a\ncafé".encode("latin-1"), "line 2: this is not UTF-8"),
        ("a\nb".encode("utf-16"), "not UTF-8"),
        ("a\nb".encode("utf-16-le"), "not UTF-8"),
        ("background\na\nb\nc\n", "4 labels, but the model has 3 classes"),
        ("1 finger\n2 fingers\n", "2 labels, but the model has 3 classes"),
        ("1 person\n2 people\n0 visitors\n", "1 on line 1 may be a class's index or part of its label"),
        ("0: a\n0: b\n", "line 2 repeats index 0"),
        ("0,a\n3,b\n", "line 2 has index 3, but the model's run from 0 to 2"),
        ("n/a,a\n1,b\n2,c\n", "line 1, 'n/a,a', needs an index"),
        ("id,name\n0,a\n,b\n2,c\n", "line 3, ',b', needs an index"),
        ('["a",\n"b",\nnull]', "JSON labels must be"),
        ("item {\n id: 1\n name: 'a' }\n", "pbtxt"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(content, message):
    with pytest.raises(ValueError, match=f"^file.*{message}"):
        names(content, 3)
