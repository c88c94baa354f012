"""Real models, for the tests that use them when they are present."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared"
MODELS = sorted((FOLDER / "models").glob("*.tflite"))


def shared_file(relative):
    path = FOLDER / relative
    if not path.exists():
        pytest.skip(f"{relative} is not present")
    return path
