import numpy as np
import pytest

from delegate import tools
from delegate.graph import Model
from delegate.ops import REGISTRY, GraphBuilder
from delegate.tools.benchmarking.checking import check_answer
from tests.support.small_models import saved

FEED = {"x": np.float32([[1, 1]])}


@pytest.fixture
def product(tmp_path, monkeypatch):
    def make(weights):
        monkeypatch.chdir(tmp_path)
        builder = GraphBuilder()
        y = builder.add(REGISTRY["FULLY_CONNECTED"](), builder.input((1, 2), name="x"), np.float32([weights]))
        y.name = "y"
        return tools.load(saved(Model([builder.finish(y)])))

    return make


def test_float16_is_allowed_more_only_where_the_model_amplifies_rounding(product):
    """Rounding 1.01 to a half moves 1.01 - 1 by 2.3%."""
    assert check_answer(
        product([1.01, -1]), tools.Options(precision="float16"), FEED, {"y": np.float32([[0.0104]])}
    ) == pytest.approx(0.04, 0.01)
    for weights, precision, answer in [
        ([1.01, -1], "float16", 0.011),
        ([1.01, -1], "float32", 0.0104),
        ([1, 1], "float16", 2.08),
    ]:
        with pytest.raises(RuntimeError, match="is not NumPy's"):
            check_answer(product(weights), tools.Options(precision=precision), FEED, {"y": np.float32([[answer]])})
