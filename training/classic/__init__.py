"""Classic reinforcement learning methods: dynamic programming, tabular learning and DQN."""
