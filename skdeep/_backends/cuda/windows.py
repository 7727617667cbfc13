"""The operations that slide a window over images. Each thread works out where one cell of the result comes from."""

from skdeep._backends import maths
from skdeep._backends.arguments import Matrix, Shift, SlidingWindow
from skdeep._backends.cuda.kernels import Kernel, KernelContext, load, random_key, store
from skdeep._backends.maths import HALF, ZERO, Real, f32, inlined
from skdeep._backends.operations import Window


@inlined
def _split(number: int, width: int, depth: int) -> tuple[int, int, int]:
    """The three indices of an entry in an array whose last two sides are given."""
    return number // (width * depth), number // depth % width, number % depth


@inlined
def _padded(images: Matrix, window: Window, image: int, y: int, x: int, channel: int) -> Real:
    is_inside = 0 <= y < window.height and 0 <= x < window.width
    return load(images, image, (y * window.width + x) * window.channels + channel) if is_inside else ZERO


@Kernel
def unfold(pixel: int, entry: int, context: KernelContext, call: SlidingWindow) -> None:
    images, patches, _, window = call
    image, y, x = _split(pixel, window.height, window.width)
    i, j, channel = _split(entry, window.columns, window.channels)
    y, x = y + i - window.rows // 2, x + j - window.columns // 2
    store(patches, pixel, entry, _padded(images, window, image, y, x, channel))


@Kernel
def fold(image: int, place: int, context: KernelContext, call: SlidingWindow) -> None:
    images, patches, _, (height, width, channels, rows, columns) = call
    (y, x, channel), total = _split(place, width, channels), ZERO
    lowest, rightmost = y + rows // 2, x + columns // 2  # of the pixels whose patches hold this one
    for i in range(max(lowest - height + 1, 0), min(lowest + 1, rows)):
        for j in range(max(rightmost - width + 1, 0), min(rightmost + 1, columns)):
            pixel = (image * height + lowest - i) * width + rightmost - j
            total += load(patches, pixel, (i * columns + j) * channels + channel)
    store(images, image, place, total)


@Kernel
def pool(image: int, place: int, context: KernelContext, call: SlidingWindow) -> None:
    out, pixels, switches, (height, width, channels, rows, columns) = call
    y, x, channel = _split(place, (width + columns - 1) // columns, channels)
    corner = (image * height + y * rows) * width + x * columns
    best, winner = load(pixels, corner, channel), 0
    for i in range(min(rows, height - y * rows)):
        for j in range(min(columns, width - x * columns)):
            rival = load(pixels, corner + i * width + j, channel)
            if rival > best:
                best, winner = rival, i * columns + j
    store(out, image, place, best)
    if switches.rows:
        store(switches, image, place, f32(winner))


@Kernel
def unpool(pixel: int, channel: int, context: KernelContext, call: SlidingWindow) -> None:
    images, out, switches, (height, width, channels, rows, columns) = call
    image, y, x = _split(pixel, height, width)
    place = (y // rows * ((width + columns - 1) // columns) + x // columns) * channels + channel
    has_won = load(switches, image, place) == f32(y % rows * columns + x % columns)
    store(out, pixel, channel, load(images, image, place) if has_won else ZERO)


@Kernel
def shift(image: int, place: int, context: KernelContext, call: Shift) -> None:
    images, out, window, flip, operation = call
    (y, x, channel), key = _split(place, window.width, window.channels), random_key(context, operation, image)
    down = int(float(maths.uniform(key, 0)) * window.rows) - window.rows // 2
    across = int(float(maths.uniform(key, 1)) * window.columns) - window.columns // 2
    x = window.width - 1 - x if flip and maths.uniform(key, 2) < HALF else x
    store(out, image, place, _padded(images, window, image, y + down, x + across, channel))
