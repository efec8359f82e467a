"""Frames as the distinct inputs that the small encoder's two convolutions meet in them.

The first (8×8, stride 4) reads a patch of 2×2 quarter tiles. The second (4×4, stride 2) reads a
window of 3×3 tiles, as 2×2 blocks of 2×2 patches. A block lies within 2×2 tiles. Frames are made
of few tiles, so all three repeat often.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from core.factored.indexing import Indices, distinct, rows_of
from core.gridworld.drawing import TILE, Canvas, atlas, tiles
from core.gridworld.rules import State

PATCH_SIZE = TILE * TILE * 3
MAX_REMEMBERED_STATES = 30_000
MAX_REMEMBERED_WINDOWS = 500_000

_CORNERS = np.indices((2, 2)).reshape(2, 4)
# For [corner, corner of that]: the row and column among the 3×3 that four overlapping 2×2 cover.
_ROW, _COLUMN = _CORNERS[:, :, None] + _CORNERS[:, None]
_TILES_OF_BLOCKS = _ROW * 3 + _COLUMN  # in a window
_TILE_OF_BLOCK, _QUARTER_OF_TILE = _ROW // 2 * 2 + _COLUMN // 2, _ROW % 2 * 2 + _COLUMN % 2


@dataclass(frozen=True)
class Patches:
    pixels: Tensor  # [patch, row × column × channel], from 0 to 1
    blocks: Indices  # [block, corner] into `pixels`
    windows: Indices  # [window, corner] into `blocks`
    frames: Indices  # [frame, place] into `windows`

    def __getitem__(self, rows: Indices) -> "Patches":
        return _used(self.pixels, self.blocks, self.windows, self.frames[rows])


def patches_of(states: Sequence[State], canvas: Canvas, device: torch.device) -> Patches:
    if len(_library(canvas).windows.table) > MAX_REMEMBERED_WINDOWS:
        _library.cache_clear()
    found = _library(canvas).patches(states)
    return replace(found, pixels=found.pixels.to(device))


def _used(pixels: Tensor, blocks: Indices, windows: Indices, frames: Indices) -> Patches:
    used, frames = distinct(frames, len(windows))
    used, windows = distinct(windows.take(used, axis=0), len(blocks))
    used, blocks = distinct(blocks.take(used, axis=0), len(pixels))
    return Patches(rows_of(pixels, used), blocks, windows, frames)


class _Catalogue:
    """Numbers the distinct rows that it is shown, and keeps what `expand` makes of each."""

    def __init__(self, expand: Callable[[NDArray[np.int16]], NDArray[Any]]) -> None:
        self._expand = expand
        self._numbers: dict[bytes, int] = {}
        self.table: NDArray[Any] = np.empty(0)

    def number(self, rows: NDArray[np.int16]) -> Indices:
        numbers, known = self._numbers, len(self._numbers)
        keys = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
        found = np.fromiter(map(numbers.get, keys, repeat(-1)), np.intp, len(keys))
        if missing := [keys[index] for index in np.flatnonzero(found < 0).tolist()]:
            new = list(dict.fromkeys(missing))
            numbers.update(zip(new, range(known, known + len(new)), strict=True))
            entries = self._expand(np.frombuffer(b"".join(new), np.int16).reshape(len(new), -1))
            if len(numbers) > len(self.table):
                shape = 2 * len(numbers), entries.shape[1]
                self.table = np.resize(self.table, shape).astype(entries.dtype, copy=False)
            self.table[known : len(numbers)] = entries
            found[found < 0] = [numbers[key] for key in missing]
        return found


class _Library:
    """The frames, windows, blocks and patches met so far."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        places = np.arange(canvas[0] * canvas[1]).reshape(canvas)
        self._windows_of_frame = np.lib.stride_tricks.sliding_window_view(places, (3, 3)).ravel()
        self._patches = _Catalogue(_draw)
        self._blocks = _Catalogue(self._patches_of)
        self.windows = _Catalogue(self._blocks_of)
        self._frames: dict[State, Indices] = {}

    def patches(self, states: Sequence[State]) -> Patches:
        if len(self._frames) > MAX_REMEMBERED_STATES:
            self._frames.clear()
        if new := [state for state in states if state not in self._frames]:
            ids = tiles(new, self._canvas).reshape(len(new), -1).take(self._windows_of_frame, 1)
            windows = self.windows.number(ids.reshape(-1, 9)).reshape(len(new), -1)
            self._frames.update(zip(new, windows, strict=True))
        frames = np.array([self._frames[state] for state in states])
        pixels = torch.from_numpy(self._patches.table)
        return _used(pixels, self._blocks.table, self.windows.table, frames)

    def _blocks_of(self, windows: NDArray[np.int16]) -> Indices:
        blocks = windows.take(_TILES_OF_BLOCKS, axis=1)
        return self._blocks.number(blocks.reshape(-1, 4)).reshape(-1, 4)

    def _patches_of(self, blocks: NDArray[np.int16]) -> Indices:
        quarters = blocks.take(_TILE_OF_BLOCK, axis=1) * 4 + _QUARTER_OF_TILE.astype(np.int16)
        return self._patches.number(quarters.reshape(-1, 4)).reshape(-1, 4)


_library = cache(_Library)


def _draw(patches: NDArray[np.int16]) -> NDArray[np.float32]:
    tile, quarter = np.divmod(patches.reshape(-1, 2, 2), 4)
    halved = atlas(tile).reshape(-1, 2, TILE // 2, 2, TILE // 2 * 3)
    drawn = halved[tile, quarter // 2, :, quarter % 2].swapaxes(2, 3)
    return np.divide(drawn.reshape(-1, PATCH_SIZE), 255, dtype=np.float32)
