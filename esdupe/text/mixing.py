"""The primitives that all 64-bit text hashes share. Stored format."""

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_inline

Hashes = NDArray[np.uint64]
U64 = np.uint64  # numba mixes signed and unsigned operands unsafely, so the kernels cast explicitly

HASH_SEED = U64(0x243F6A8885A308D3)
HASH_MULTIPLIER = U64(0x9E3779B97F4A7C15)
_MIX_MULTIPLIER = U64(0xD6E8FEB86659FD93)


@compile_inline
def mix_bits(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> U64(32))) * _MIX_MULTIPLIER
    value = (value ^ (value >> U64(32))) * _MIX_MULTIPLIER
    return value ^ (value >> U64(32))
