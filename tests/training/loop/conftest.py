import pytest

from go_engine.executors import open_executor
from go_engine.network import bundled
from go_engine.network.rollout_policy import load_rollout_policy
from training.loop.actor_pool import ActorPool


@pytest.fixture(scope="session")
def rollout_policy():
    return load_rollout_policy(bundled.ROLLOUT_POLICY)


@pytest.fixture
def actor_pool(rollout_policy):
    with open_executor(1) as executor:
        yield ActorPool(executor, "cpu", (7,), rollout_policy, 0)
