"""Each thread's own memory: its `.local` variables and the arguments of its calls."""

import numpy as np

from phobos.simulator.memory.access import Access, as_bytes, as_elements, checked_offsets
from phobos.simulator.scalars import Array, spread


class LocalSpace:
    def __init__(self, shape: tuple[int, int], size: int) -> None:
        self.shape = shape
        self.size = size
        self.data = np.full((*shape, -(-size // 32) * 32), 0xFF, np.uint8)

    def load(self, access: Access, addresses: Array, mask: Array) -> Array:
        index = self._index(access, addresses, mask, "reads")
        return as_bytes(as_elements(self.data, access.width).take(index))

    def store(self, access: Access, addresses: Array, mask: Array, data: Array) -> None:
        index = self._index(access, addresses, mask, "writes")
        mask = spread(mask, self.shape)
        values = as_elements(data, access.width)[mask.ravel()]
        as_elements(self.data, access.width).put(index[mask], values)

    def _index(self, access: Access, addresses: Array, mask: Array, verb: str) -> Array:
        offsets = checked_offsets("local", self.size, addresses, mask, access.width, verb)
        frames = np.arange(0, self.data.size, self.data.shape[2]).reshape(self.shape)
        index: Array = (frames + offsets) // access.width
        return index
