from delegate import tools


def test_numpy_is_not_checked_against_itself():
    loaded, brief = tools.load("mobilenet_v3_small"), tools.Duration(num_runs=1, min_secs=0, warmup_min_secs=0)
    assert tools.benchmark(loaded, tools.Options(max_delegated_partitions=0), duration=brief, check=True).error is None
