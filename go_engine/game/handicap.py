"""Fixed handicap placement, as specified by GTP 2, and the board's star points."""

from go_engine.core.grid import make_point
from go_engine.errors import UserError


def get_max_fixed_handicap(size: int) -> int:
    if size < 7:
        return 0
    return 4 if size == 7 or size % 2 == 0 else 9


def get_fixed_handicap_points(size: int, count: int) -> list[int]:
    if not 2 <= count <= get_max_fixed_handicap(size):
        raise UserError("invalid number of stones")
    low = 3 if size >= 13 else 2
    middle, high = size // 2, size - 1 - low
    coordinates = [(low, low), (high, high), (high, low), (low, high)]
    coordinates += [(middle, low), (middle, high), (low, middle), (high, middle)]
    if count >= 5 and count % 2:
        coordinates[count - 1 :] = [(middle, middle)]
    return [make_point(row, column) for row, column in coordinates[:count]]


def get_star_points(size: int) -> list[int]:
    count = get_max_fixed_handicap(size)
    return get_fixed_handicap_points(size, count if size > 13 else min(count, 5)) if count else []
