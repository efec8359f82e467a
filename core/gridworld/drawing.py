"""From states to tile ids, and from tile ids to the pixels of Farama's RGBImgObsWrapper.

A tile id holds a cell, the direction of the agent on it, and whether the agent sees it.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from minigrid.core.constants import DIR_TO_VEC
from minigrid.core.grid import Grid
from minigrid.core.world_object import Wall, WorldObj
from numpy.typing import NDArray

from core.gridworld.rules import COLOUR, DOOR, KIND, STATUS, WALKABLE, WALL, State, cell

TILE = 8  # pixels a side
PADDING = 0  # the id of a black tile

Tiles = NDArray[np.int16]
Canvas = tuple[int, int]  # height and width in tiles

_WALL, _BEYOND = Wall(), bytes([cell(WALL)])
_OPAQUE = np.array([KIND[code] in (WALL, DOOR) and not WALKABLE[code] for code in range(256)])
_ATLAS = np.zeros((256 * 10, TILE, TILE, 3), np.uint8)
_RENDERED = np.arange(len(_ATLAS)) == PADDING


def tiles(states: Sequence[State], canvas: Canvas) -> Tiles:
    """[state, height, width], padded at the right and the bottom."""
    joined = b"".join([_tiles(state, canvas) for state in states])
    return np.frombuffer(joined, np.int16).reshape(len(states), *canvas)


def pixels(ids: Tiles) -> NDArray[np.uint8]:
    """[frame, height, width] ids -> [frame, height × TILE, width × TILE, 3]"""
    frames, height, width = ids.shape
    drawn = atlas(ids)[ids].swapaxes(2, 3)
    return drawn.reshape(frames, height * TILE, width * TILE, 3)


def atlas(needed: Tiles) -> NDArray[np.uint8]:
    """[id, TILE, TILE, 3], with at least these ids drawn. Farama takes milliseconds for each."""
    for tile in set(needed[~_RENDERED[needed]].tolist()):
        code, agent, seen = tile // 10, tile % 10 // 2, bool(tile % 2)
        thing = WorldObj.decode(KIND[code], COLOUR[code], STATUS[code])
        _ATLAS[tile] = Grid.render_tile(thing, agent - 1 if agent else None, seen, TILE)
        _RENDERED[tile] = True
    return _ATLAS


@lru_cache(1 << 15)
def _tiles(state: State, canvas: Canvas) -> bytes:
    cells = np.frombuffer(state.cells + _BEYOND, np.uint8)
    height = len(state.cells) // state.width
    view = _view(height, state.width, state.position, state.direction, state.view)
    ids = cells * np.int16(10)
    ids[view if state.sees_through else view[_visible(_OPAQUE[cells[view]].tobytes())]] += 1
    ids[state.position] += 2 * (state.direction + 1)
    padded = np.full(canvas, PADDING, np.int16)
    padded[:height, : state.width] = ids[:-1].reshape(height, -1)
    return padded.tobytes()


@cache
def _view(height: int, width: int, position: int, direction: int, side: int) -> NDArray[np.intp]:
    """The cells before the agent, far row first. Those beyond the grid are -1."""
    (dx, dy), (y, x) = DIR_TO_VEC[direction], divmod(position, width)
    ahead, right = np.mgrid[side - 1 : -1 : -1, -(side // 2) : side // 2 + 1].reshape(2, -1)
    rows, columns = y + dy * ahead + dx * right, x + dx * ahead - dy * right
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(inside, rows * width + columns, -1)  # type: ignore[no-any-return]


@lru_cache(1 << 15)
def _visible(opaque: bytes) -> NDArray[np.bool_]:
    side = math.isqrt(len(opaque))
    view = Grid(side, side)
    view.grid = [_WALL if blocks else None for blocks in opaque]
    return np.asarray(view.process_vis((side // 2, side - 1)).T.ravel())
