"""Training stages, game generation, export, classic reinforcement learning methods and benchmarks."""
