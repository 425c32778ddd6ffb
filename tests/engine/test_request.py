import msgspec
import pytest

from esdupe.engine import Request, path
from esdupe.errors import InputError


def test_request_encodes_target_and_payload():
    request = Request(
        "GET", path("a*,b", "x/y?z"), {"q": msgspec.Raw(b"[1]")}, {"a": True, "b": None, "c": [1, 2]}
    )
    assert (request.build_target(), request.encode_body()) == ("/a*,b/x%2Fy%3Fz?a=true&c=1,2", b'{"q":[1]}')
    assert Request("POST", "/", [{}, {"a": 1}], ndjson=True).encode_body() == b'{}\n{"a":1}\n'
    with pytest.raises(InputError):
        Request("POST", "/", {"text": "\ud83d"}).encode_body()


@pytest.mark.parametrize("segment", ["", ".", "..", "\ud83d"])
def test_path_rejects_invalid_segment(segment):
    with pytest.raises(InputError):
        path("posts", segment)
