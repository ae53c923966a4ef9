import pytest
from sgfmill.boards import Board

from tests.stress.soak import ReferencePosition


@pytest.mark.parametrize(
    ("rules", "moves", "expected_is_legal"),
    [
        ("japanese", "A1 A1", False),
        ("japanese", "A2 A1 C3 B2 pass C1 B1", True),
        ("japanese", "A2 A1 C3 B2 pass C1 B1 A1", False),
        ("chinese", "A2 pass B1 A1", False),
        ("new_zealand", "A2 pass B1 A1", False),
        ("chinese", "A2 A1 B2 pass C1 B1", False),
        ("new_zealand", "A2 A1 B2 pass C1 B1", True),
    ],
)
def test_reference_position_checks_legality(rules, moves, expected_is_legal):
    assert ReferencePosition(rules, Board(4)).is_legal_sequence(*moves.split()) == expected_is_legal
