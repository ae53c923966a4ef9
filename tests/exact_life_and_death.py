"""An exact life-and-death solver and a generator of problems. They share no code with the engine.

The solver builds the whole graph of positions and propagates captures backwards through it. It has no pruning.
"""

import random
from collections import defaultdict
from dataclasses import dataclass

SIZE = 13
_WIDTH = SIZE + 1  # An unused column separates the rows of a bit mask.
BOARD_MASK = sum(1 << row * _WIDTH + column for row in range(SIZE) for column in range(SIZE))


def list_bits(mask):
    return [1 << index for index in range(mask.bit_length()) if mask >> index & 1]


def get_coordinates(bit):
    return divmod(bit.bit_length() - 1, _WIDTH)


def dilate(mask):
    return (mask | mask << 1 | mask >> 1 | mask << _WIDTH | mask >> _WIDTH) & BOARD_MASK


def dilate_diagonally(mask):
    mask = (mask | mask << 1 | mask >> 1) & BOARD_MASK
    return (mask | mask << _WIDTH | mask >> _WIDTH) & BOARD_MASK


def find_chain(bit, stones):
    while (larger := dilate(bit) & stones) != bit:
        bit = larger
    return bit


def play_move(own, opposing, bit):
    """Return both players' stones and the ko point after a move, or None if it is suicide."""
    own |= bit
    empty, captured = BOARD_MASK & ~own & ~opposing, 0
    neighbours = dilate(bit) & opposing
    while neighbours:
        chain = find_chain(neighbours & -neighbours, opposing)
        neighbours &= ~chain
        if not dilate(chain) & empty:
            captured |= chain
    chain = find_chain(bit, own)
    liberties = dilate(chain) & (empty | captured)
    is_ko = chain == bit and liberties == captured and captured.bit_count() == 1
    return (own, opposing & ~captured, captured if is_ko else 0) if liberties else None


@dataclass(frozen=True)
class Problem:
    """One defending chain around an eye space, enclosed by a living wall. The fields are bit masks."""

    defenders: int
    attackers: int
    inner_attackers: int
    region: int  # The eye space and the outside liberties.

    def is_captured(self, target):
        """Return whether the stone `target` is captured if its opponent moves first, and if its owner does."""
        stones = (self.defenders, self.attackers) if target & self.defenders else (self.attackers, self.defenders)
        roots = [(*stones, 0, attacker_to_move) for attacker_to_move in (True, False)]
        parents, unrefuted_counts, captured_states, stack = defaultdict(list), {}, set(), list(roots)
        region_bits = list_bits(self.region)
        while stack:
            state = defenders, attackers, ko, attacker_to_move = stack.pop()
            if state in unrefuted_counts:
                continue
            children = [(defenders, attackers, 0, not attacker_to_move)]
            own, opposing = (attackers, defenders) if attacker_to_move else (defenders, attackers)
            for bit in region_bits:
                if not bit & (own | opposing | ko) and (result := play_move(own, opposing, bit)):
                    stones = result[1::-1] if attacker_to_move else result[:2]
                    children.append((*stones, result[2], not attacker_to_move))
            unrefuted_counts[state] = 1 if attacker_to_move else len(children)
            for child in children:
                parents[child].append(state)
                if child[0] & target:
                    stack.append(child)
                else:
                    captured_states.add(child)
        stack = list(captured_states)
        while stack:
            for parent in parents[stack.pop()]:
                unrefuted_counts[parent] -= 1
                if unrefuted_counts[parent] == 0:
                    captured_states.add(parent)
                    stack.append(parent)
        return tuple(root in captured_states for root in roots)


def generate_problem(seed, eye_size, outside_liberty_count):
    """Return a random eye space in the corner, on the side or in the centre, partly filled by the attacker."""
    generator = random.Random(seed)
    limits = sum(1 << row * _WIDTH + column for row in range(7) for column in range(7))
    # One inner chain that leaves two empty points is a nakade or a seki, depending on its shape.
    is_nearly_filled = generator.random() < 0.6
    while True:
        row, column = generator.choice([(0, 0), (0, 0), (0, 4), (4, 4)])
        eye = 1 << row * _WIDTH + column
        while eye.bit_count() < eye_size:
            # Points with several neighbours in the eye are more likely, because compact shapes are the doubtful ones.
            frontier = list_bits(dilate(eye) & ~eye & limits)
            eye |= generator.choices(frontier, [(dilate(bit) & eye).bit_count() ** 2 for bit in frontier])[0]
        enclosure = dilate_diagonally(eye)
        defenders = enclosure & ~eye
        outside_points = list_bits(dilate(enclosure) & ~enclosure)
        liberties = sum(generator.sample(outside_points, outside_liberty_count))
        inner = sum(
            generator.sample(list_bits(eye), eye_size - 2 if is_nearly_filled else generator.randrange(eye_size))
        )
        # The attacker fills the rest of the board, except for a row of eyes at the top.
        wall_eyes = sum(1 << (SIZE - 1) * _WIDTH + column for column in range(1, SIZE, 2))
        wall = BOARD_MASK & ~enclosure & ~liberties & ~wall_eyes
        single_chains = (defenders, wall, inner) if is_nearly_filled else (defenders, wall)
        is_connected = all(find_chain(stones & -stones, stones) == stones for stones in single_chains)
        chains = [defenders, *(find_chain(bit, inner) for bit in list_bits(inner))]
        if is_connected and all(dilate(chain) & (eye & ~inner | liberties) for chain in chains):
            return Problem(defenders, wall | inner, inner, eye | liberties)
