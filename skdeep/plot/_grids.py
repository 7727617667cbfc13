"""Draw rows of numbers: as a grid of images, or as a table of shaded cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skdeep._backends import Array
from skdeep.plot._display import plain

#: Small images are enlarged, so that the gaps between them are thinner than their pixels.
_SMALLEST_TILE = 24
#: For gaps and missing pixels: a blue, since any grey would merge with the images.
_BACKGROUND = 0.62, 0.74, 0.86


def draw_images(ax: Any, lines: Sequence[Array], shape: tuple[int, ...], labels: Sequence[Any] = ()) -> Any:
    """Each of `lines` holds flat images, from 0 to 1. They make one mosaic, which draws faster than an Axes each."""
    zoom = -(-_SMALLEST_TILE // max(shape))
    tiles = [_as_images(line, shape).repeat(zoom, axis=1).repeat(zoom, axis=2) for line in lines]
    height, width = tiles[0].shape[1:3]
    gap = max(height, width) // 32 + 1
    down, across = height + gap, width + gap
    mosaic = np.full((len(lines) * down + gap, max(map(len, lines)) * across + gap, 3), np.nan)
    for i, line in enumerate(tiles):
        for j, tile in enumerate(line):
            mosaic[gap + i * down :, gap + j * across :][:height, :width] = tile.clip(0, 1)
    mosaic[np.isnan(mosaic).any(axis=2)] = _BACKGROUND
    artist = ax.imshow(mosaic, interpolation="nearest")
    _label(ax, [], np.arange(len(labels)) * down + gap + (height - 1) / 2, labels)
    return artist


def draw_table(ax: Any, shades: Array, columns: Sequence[Any], rows: Sequence[Any], **colours: Any) -> Any:
    artist = ax.imshow(shades, aspect="auto", interpolation="nearest", **colours)
    _label(ax, columns, np.arange(len(rows)), rows)
    return artist


def aspect(shape: tuple[int, ...]) -> float:
    """An image's height over its width."""
    _, height, width, _ = _as_images(np.empty(shape), shape).shape
    return height / width


def _as_images(rows: Array, shape: tuple[int, ...]) -> Array:
    """Shaped (n, height, width, channels)."""
    images = rows.reshape(-1, *shape)
    if len(shape) == 2:
        return images[..., None]
    return images if shape[2] in (1, 3) else np.moveaxis(images, 1, -1)


def _label(ax: Any, columns: Sequence[Any], heights: Array, rows: Sequence[Any]) -> None:
    ax.set_xticks(range(len(columns)), [plain(name) for name in columns])
    ax.set_yticks(heights, [plain(name) for name in rows])
    ax.tick_params(length=0, labelsize="small")
    ax.grid(False)
    ax.set_frame_on(False)
