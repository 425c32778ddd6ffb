from hypothesis import given, settings
from hypothesis import strategies as st

from esdupe.files.byte_stream import split_lines
from tests.files.helpers import split_blocks


@settings(derandomize=True, deadline=None)
@given(st.text("ab\r\n\u2028"), st.integers(1, 5))
def test_line_splitting_is_independent_of_block_size(text, block_size):
    line_lists = split_lines(split_blocks(text.encode(), block_size), "")
    assert [line for lines in line_lists for line in lines] == text.encode().splitlines(keepends=True)
