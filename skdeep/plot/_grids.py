"""Draw rows of numbers: as a grid of images, or as a table of shaded cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skdeep._backends import Array
from skdeep.plot._display import escape_mathtext

#: The shape of one image: height and width, with any channels first or last.
type Shape = tuple[int, ...]
#: Small images are enlarged, so that the padding between them is thinner than their pixels.
_SMALLEST_TILE = 24
#: The colour of padding and missing pixels: a blue, since any grey would merge with the images.
_BACKGROUND = 0.62, 0.74, 0.86


def draw_images(ax: Any, lines: Sequence[Array], shape: Shape, labels: Sequence[Any] = ()) -> Any:
    """Draw `lines` of flat images, from 0 to 1, as one mosaic, which is faster than an Axes for each image."""
    zoom = -(-_SMALLEST_TILE // max(shape))
    tiles = [_as_images(line, shape).repeat(zoom, axis=1).repeat(zoom, axis=2) for line in lines]
    height, width = tiles[0].shape[1:3]
    pad = max(height, width) // 32 + 1
    down, across = height + pad, width + pad
    mosaic = np.full((len(lines) * down + pad, max(map(len, lines)) * across + pad, 3), np.nan)
    for i, line in enumerate(tiles):
        for j, tile in enumerate(line):
            mosaic[pad + i * down :, pad + j * across :][:height, :width] = tile.clip(0, 1)
    mosaic[np.isnan(mosaic).any(axis=2)] = _BACKGROUND
    artist = ax.imshow(mosaic, interpolation="nearest")
    _set_labels(ax, [], np.arange(len(labels)) * down + pad + (height - 1) / 2, labels)
    return artist


def draw_table(ax: Any, shades: Array, columns: Sequence[Any], rows: Sequence[Any], **colours: Any) -> Any:
    artist = ax.imshow(shades, aspect="auto", interpolation="nearest", **colours)
    _set_labels(ax, columns, np.arange(len(rows)), rows)
    return artist


def scale_rows(rows: Array) -> Array:
    """Divide each row by its largest absolute value."""
    return rows / abs(rows).max(axis=-1, keepdims=True).clip(1e-30)


def top_k(values: Array, k: int) -> Array:
    """The indices of the `k` largest values, in ascending order of index."""
    return np.sort(np.argsort(-values, kind="stable")[:k])


def aspect_ratio(shape: Shape) -> float:
    """An image's height over its width."""
    _, height, width, _ = _as_images(np.empty(shape), shape).shape
    return height / width


def _as_images(rows: Array, shape: Shape) -> Array:
    """Flat rows as an array of shape (n, height, width, channels)."""
    images = rows.reshape(-1, *shape)
    if len(shape) == 2:
        return images[..., None]
    return images if shape[2] in (1, 3) else np.moveaxis(images, 1, -1)


def _set_labels(ax: Any, columns: Sequence[Any], heights: Array, rows: Sequence[Any]) -> None:
    ax.set_xticks(range(len(columns)), [escape_mathtext(name) for name in columns])
    ax.set_yticks(heights, [escape_mathtext(name) for name in rows])
    ax.tick_params(length=0, labelsize="small")
    ax.grid(False)
    ax.set_frame_on(False)
