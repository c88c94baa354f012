from tests.graph import test_manual


def test_the_example_prints_what_the_page_shows(tmp_path, monkeypatch, capsys):
    test_manual.test_examples_print_what_the_page_shows("commands.md", tmp_path, monkeypatch, capsys)
