import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize("page", ["graph.md", "delegate.md"])
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    names = {}
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown
