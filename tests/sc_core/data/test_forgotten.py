import json

import pytest

from sc_core.data.forgotten import Forgotten


@pytest.mark.parametrize(
    ("where", "fields", "matches"),
    [
        ({"user": "7"}, {"user": 7}, True),
        ({"user": "7"}, {"user": 7.0}, True),
        ({"user": "7"}, {"user": "7"}, True),
        ({"user": "007"}, {"user": 7}, False),
        ({"user": "1.10"}, {"user": "1.1"}, False),
        ({"user": "9007199254740993"}, {"user": 9007199254740992}, False),
        ({"user": "1"}, {"user": True}, False),
        ({"paid": "true"}, {"paid": True}, True),
        ({"user": "ann"}, {"user": "anna"}, False),
        ({"user": "None"}, {"other": 1}, False),
        ({"user": "' OR 1=1 --"}, {"user": "ann"}, False),
        ({"user id": "ann"}, {"User_ID": "ann"}, True),
        ({"meta.user": "ann"}, {"meta": '{"user": "ann"}'}, True),
        ({"users": "ann"}, {"users": ["bo", "ann"]}, True),
        ({"user": "ann", "day": "3"}, {"user": "ann", "day": 3}, True),
        ({"user": "ann", "day": "3"}, {"user": "ann", "day": 4}, False),
    ],
)
def test_a_stored_condition_matches_whole_cells(where, fields, matches):
    forgotten = Forgotten()
    forgotten.add_condition(where)
    stored = json.dumps(forgotten.to_json())
    assert "ann" not in stored
    assert Forgotten.from_json(json.loads(stored)).matches(fields) == matches
