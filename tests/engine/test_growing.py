from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.growing import Growing


@given(st.lists(st.lists(st.integers(0, 1), max_size=4)))
def test_it_gives_what_map_gives_whatever_came_before(sequences):
    mapped = Growing(str)
    assert [mapped(items) for items in sequences] == [list(map(str, items)) for items in sequences]


def test_a_list_that_grows_in_place_has_each_item_converted_once():
    converted, items = [], []
    mapped = Growing(converted.append)
    for item in range(5):
        items.append(item)
        mapped(items)
    assert converted == items
