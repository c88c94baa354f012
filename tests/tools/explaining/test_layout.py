import itertools

from hypothesis import given
from hypothesis import strategies as st

from delegate.tools.explaining.layout import lay_out


@given(st.lists(st.lists(st.integers(0, 40), max_size=3), max_size=40))
def test_in_a_layout_edges_point_down_and_boxes_do_not_overlap(picks):
    sources = {vertex: [pick for pick in found if pick < vertex] for vertex, found in enumerate(picks)}
    layout = lay_out(sources, 100)
    rows = layout.rows
    assert all(0 <= rows[source] < rows[vertex] for vertex in sources for source in sources[vertex])
    for one, other in itertools.combinations(sources, 2):
        if rows[one] == rows[other]:
            assert abs(layout.centres[one, rows[one]] - layout.centres[other, rows[other]]) > 99.99
