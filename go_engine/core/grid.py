"""Integer encodings of colours, points, moves and ko rules. No heavy imports, so that front ends start quickly.

A point is an index into a flat array that holds a 19x19 board inside a border of WALL cells, two cells wide.
Row 0 is the bottom row. A packed move holds a colour and a point in one integer.
"""

EMPTY, BLACK, WHITE, WALL = 0, 1, 2, 3
MIN_SIZE, MAX_SIZE = 2, 19
MAX_AREA = MAX_SIZE * MAX_SIZE
STRIDE = MAX_SIZE + 2
ORIGIN = 2 * STRIDE + 2
ROW_COUNT = MAX_SIZE + 5
CELL_COUNT = ROW_COUNT * STRIDE

PASS = 0  # Cell 0 is always a WALL, so PASS is also the sentinel for "no point".
RESIGN = -1
POINT_BITS = 9
POINT_MASK = (1 << POINT_BITS) - 1

NEIGHBOUR_OFFSETS = (-STRIDE, -1, 1, STRIDE)
DIAGONAL_OFFSETS = (-STRIDE - 1, -STRIDE + 1, STRIDE - 1, STRIDE + 1)

SIMPLE_KO, POSITIONAL_SUPERKO, SITUATIONAL_SUPERKO = 0, 1, 2

COLOUR_NAMES = {BLACK: "Black", WHITE: "White"}


def make_point(row: int, column: int) -> int:
    return ORIGIN + row * STRIDE + column


def get_row_column(point: int) -> tuple[int, int]:
    return divmod(point - ORIGIN, STRIDE)


def list_points(size: int) -> list[int]:
    """Return all points in row-major order from the bottom left, which is the order of the network's outputs."""
    return [make_point(row, column) for row in range(size) for column in range(size)]


def get_opponent(colour: int) -> int:
    return BLACK + WHITE - colour


def get_colour_sign(colour: int) -> int:
    """Return the factor that converts a value between Black's perspective and that of `colour`."""
    return 1 if colour == BLACK else -1


def pack_move(colour: int, point: int) -> int:
    return colour << POINT_BITS | point


def unpack_move(move: int) -> tuple[int, int]:
    """Return the colour and the point of a packed move."""
    return move >> POINT_BITS, move & POINT_MASK
