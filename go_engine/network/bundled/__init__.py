"""Paths of the bundled networks and rollout policy. CARD.md describes how they were trained."""

from pathlib import Path

_DIRECTORY = Path(__file__).parent

NETWORK = _DIRECTORY / "default.onnx"
SPECIALISTS = {size: _DIRECTORY / f"{size}x{size}.onnx" for size in (9, 13)}  # Networks for one board size each.
ROLLOUT_POLICY = _DIRECTORY / "rollout.npz"
