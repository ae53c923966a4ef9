"""Loading networks and rollout weights, and evaluating positions with them."""
