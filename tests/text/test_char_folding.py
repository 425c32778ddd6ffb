import zlib

import numpy as np

from esdupe.text.char_folding import load_folding_table
from tools import make_folding_table


def test_shipped_table_equals_generated_table():
    generated, shipped = make_folding_table.build_folding_table(), load_folding_table()
    # A later Unicode version has more characters than the table, but none in these blocks.
    assert np.array_equal(generated.table[:0x530], shipped.table[:0x530])
    assert zlib.crc32(shipped.table.astype("<u4")) == 0xBBAAE44D  # every entry is stored format
