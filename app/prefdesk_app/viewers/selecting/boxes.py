"""Boxes as the keys move and resize them: by whole pixels, and never off the picture."""

Box = tuple[float, float, float, float]
Size = tuple[int, int]  # a picture's width and height


def nudged(box: Box, size: Size, by: tuple[int, int], edges: tuple[bool, ...]) -> Box:
    """Moves those of its left, top, right and bottom edges that are named, by some pixels."""
    (x0, x1), (y0, y1) = (
        _nudged_range(box[axis::2], size[axis], by[axis], edges[axis::2]) for axis in (0, 1)
    )
    return x0, y0, x1, y1


def box_words(box: Box) -> str:
    x0, y0, x1, y1 = box
    return f"box from {x0:.0%} to {x1:.0%} across, and {y0:.0%} to {y1:.0%} down"


def _nudged_range(
    ends: tuple[float, ...], length: int, by: int, moves: tuple[bool, ...]
) -> tuple[float, float]:
    low = min(round(ends[0] * length), length - 1)
    high = max(round(ends[1] * length), low + 1)
    least = -low if moves[0] else low + 1 - high
    most = length - high if moves[1] else high - 1 - low
    by = min(max(by, least), most)
    return (low + by * moves[0]) / length, (high + by * moves[1]) / length
