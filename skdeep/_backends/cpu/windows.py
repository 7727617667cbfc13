"""The operations that slide a window over images. A vector's lanes are a pixel's channels, or neighbours' too."""

import numpy as np

from skdeep._backends import maths
from skdeep._backends.arguments import Matrix, Shift, SlidingWindow
from skdeep._backends.cpu.host import LANES
from skdeep._backends.cpu.instructions import broadcast, load_first, load_whole, store_first
from skdeep._backends.cpu.kernels import Kernel, read
from skdeep._backends.cpu.matrices import at
from skdeep._backends.cpu.thread_pool import KernelContext, random_key, share_of
from skdeep._backends.maths import inlined
from skdeep._backends.operations import Window


@inlined
def _copy_line(images: Matrix, window: Window, image: int, y: int, x: int, count: int, target: int) -> None:
    """Copy `count` pixels from (y, x) on, with zeros for those outside the image."""
    channels, first, last = window.channels, max(x, 0), min(x + count, window.width)
    last = last if 0 <= y < window.height else first
    if last - first < count:
        for j in range(0, count * channels, LANES):
            store_first(target + 4 * j, broadcast(np.float32(0)), count * channels - j)
    source, size = at(images, image, (y * window.width + first) * channels), (last - first) * channels
    for j in range(0, size, LANES):
        store_first(target + 4 * ((first - x) * channels + j), load_first(source + 4 * j, size - j), size - j)


def unfold_scratch(window: Window) -> int:
    """The bytes of a padded image, and room to load a whole vector at its end."""
    return 4 * ((window.height + window.rows - 1) * (window.width + window.columns - 1) * window.channels + LANES)


@Kernel
def unfold(arguments: int, caller: int) -> None:
    """Copy the patches from a padded copy of each image, so that the innermost loop meets no edge."""
    (images, patches, _, window), context = read(arguments, SlidingWindow), read(caller, KernelContext)
    height, width, channels, rows, columns = window
    span, line_step = columns * channels, 4 * (width + columns - 1) * channels
    for image in share_of(images.rows, 1, context):
        for y in range(height + rows - 1):
            line = context.scratch + y * line_step
            _copy_line(images, window, image, y - rows // 2, -(columns // 2), width + columns - 1, line)
        for y in range(height):
            for i in range(rows):
                for j in range(0, span, LANES):
                    source = context.scratch + (y + i) * line_step + 4 * j
                    target = at(patches, (image * height + y) * width, i * span + j)
                    room = patches.columns - i * span - j  # a vector may overrun its span, since the next one follows
                    for x in range(width):
                        store_first(target + x * patches.row_step, load_whole(source + 4 * x * channels), room)


@Kernel
def fold(arguments: int, caller: int) -> None:
    images, patches, _, (height, width, channels, rows, columns) = read(arguments, SlidingWindow)
    context = read(caller, KernelContext)
    for line in share_of(images.rows * height, 1, context):
        image, y = line // height, line % height
        for x in range(width):
            lowest, rightmost = y + rows // 2, x + columns // 2  # of the pixels whose patches hold this one
            for c in range(0, channels, LANES):
                total = broadcast(np.float32(0))
                for i in range(max(lowest - height + 1, 0), min(lowest + 1, rows)):
                    for j in range(max(rightmost - width + 1, 0), min(rightmost + 1, columns)):
                        pixel = (image * height + lowest - i) * width + rightmost - j
                        total += load_first(at(patches, pixel, (i * columns + j) * channels + c), channels - c)
                store_first(at(images, image, (y * width + x) * channels + c), total, channels - c)


@inlined
def _pool_windows(call: SlidingWindow, context: KernelContext, forward: bool, rows: int, columns: int) -> None:
    """Pool or unpool. A window cut short repeats its last pixels. The first of equals wins, and is written last."""
    images, pixels, switches, (height, width, channels, _, _) = call
    down, across = (height + rows - 1) // rows, (width + columns - 1) // columns
    for line in share_of(images.rows * down, 1, context):
        image, y = line // down, line % down
        for x in range(across):
            for c in range(0, channels, LANES):
                place = (y * across + x) * channels + c
                value, switch = at(images, image, place), at(switches, image, place)
                best = broadcast(np.float32(0)) if forward else load_first(value, channels - c)
                winner = broadcast(np.float32(0)) if forward else load_first(switch, channels - c)
                for step_down in range(rows):
                    for step_across in range(columns):
                        i, j = (
                            (step_down, step_across) if forward else (rows - 1 - step_down, columns - 1 - step_across)
                        )
                        top, left = min(y * rows + i, height - 1), min(x * columns + j, width - 1)
                        cell, number = at(pixels, (image * height + top) * width + left, c), np.float32(i * columns + j)
                        if forward:
                            rival = load_first(cell, channels - c)
                            best, winner = max(best, rival) if number else rival, max(winner, (rival > best) * number)
                        else:
                            store_first(cell, (winner == number) * best, channels - c)
                if forward:
                    store_first(value, best, channels - c)
                if forward and switches.address:
                    store_first(switch, winner, channels - c)


@inlined
def _pool_both_ways(call: SlidingWindow, context: KernelContext, forward: bool) -> None:
    if call.window.rows == call.window.columns == 2:  # the usual window gets loops that LLVM can unroll
        _pool_windows(call, context, forward, np.int64(2), np.int64(2))
    else:
        _pool_windows(call, context, forward, call.window.rows, call.window.columns)


@Kernel
def pool(arguments: int, caller: int) -> None:
    _pool_both_ways(read(arguments, SlidingWindow), read(caller, KernelContext), np.bool_(True))


@Kernel
def unpool(arguments: int, caller: int) -> None:
    _pool_both_ways(read(arguments, SlidingWindow), read(caller, KernelContext), np.bool_(False))


@Kernel
def shift(arguments: int, caller: int) -> None:
    (images, out, window, flip, operation), context = read(arguments, Shift), read(caller, KernelContext)
    height, width, channels, rows, columns = window
    for image in share_of(images.rows, 1, context):
        key = random_key(context, operation, image)
        down = int(maths.uniform(key, 0) * rows) - rows // 2
        across = int(maths.uniform(key, 1) * columns) - columns // 2
        for y in range(height):
            line = at(out, image, y * width * channels)
            if flip and maths.uniform(key, 2) < 0.5:
                for x in range(width):
                    _copy_line(images, window, image, y + down, width - 1 - x + across, 1, line + 4 * x * channels)
            else:
                _copy_line(images, window, image, y + down, across, width, line)
