from tests.ops_page import PATH, render


def test_the_ops_page_is_current():
    assert PATH.read_text("utf-8") == render(), "run `python -m tests.ops_page`"
