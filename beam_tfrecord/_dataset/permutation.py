"""A full shuffle that takes no memory, and is the same on every machine and version of NumPy.

`shuffled(positions, count, seed)` says which record comes at each position. It is a Feistel
network: a number is cut into two halves, and each round flips bits of one half by a hash of the
other. A round can be undone, so no two numbers meet. The network works on a power of two, and a
result of `count` or more goes through it again until it lands in range, which keeps that true:

    count = 5, on 3 bits:    0 -> 3    1 -> 6 -> 0    2 -> 4    3 -> 7 -> 5 -> 2    4 -> 1
"""

import hashlib

import numpy as np

from beam_tfrecord._format.jit import inline, kernel

_FEWEST_BITS = 6  # With fewer, some orders would be much likelier than others.
_ROUNDS = 8
_ODD_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # SplitMix64's.
_HALF_WORD = np.uint64(32)


def shuffled(positions: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Returns the number below `count` that the seed's order has at each of these positions."""
    keys = np.frombuffer(hashlib.shake_128(b"%d" % seed).digest(8 * _ROUNDS), "<u8")
    bits = max((count - 1).bit_length(), _FEWEST_BITS)

    def through_network(numbers: np.ndarray) -> np.ndarray:
        _network.sized(4 * _ROUNDS * len(numbers))(numbers, bits, keys)
        return numbers

    numbers = through_network(positions.astype(np.uint64))
    outside = np.flatnonzero(numbers >= count)
    while len(outside):
        numbers[outside] = through_network(numbers[outside])
        outside = outside[numbers[outside] >= count]
    return numbers.view(np.int64)


@kernel
def _network(numbers: np.ndarray, bits: int, keys: np.ndarray) -> None:
    """Each pass takes all the numbers through two rounds, so that the processor overlaps them."""
    low_bits, high_bits = np.uint64(bits // 2), np.uint64(bits - bits // 2)
    for first in range(0, len(keys), 2):
        high_key, low_key = keys[first], keys[first + 1]
        for at in range(len(numbers)):
            high = numbers[at] >> low_bits
            low = numbers[at] ^ high << low_bits
            high ^= _hash(low ^ high_key, high_bits)
            low ^= _hash(high ^ low_key, low_bits)
            numbers[at] = high << low_bits | low


@inline
def _hash(value: np.uint64, bits: np.uint64) -> np.uint64:
    value = value * _ODD_MULTIPLIERS[0]
    return (value ^ value >> _HALF_WORD) * _ODD_MULTIPLIERS[1] >> np.uint64(64) - bits
