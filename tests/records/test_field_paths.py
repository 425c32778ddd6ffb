from esdupe.records import get_field_value


def test_dotted_names_reach_into_objects_and_lists():
    document = {"a": {"b.c": 1, "d": [{"e": 2}, {}, {"e": 3}]}, "a.f": 4, "g": "text"}
    assert [get_field_value(document, name) for name in ("a.b.c", "a.d.e", "a.f", "g.h")] == [
        1,
        [2, 3],
        4,
        None,
    ]
