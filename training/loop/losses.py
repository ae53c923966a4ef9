"""The losses on generated games."""

import torch
from torch import Tensor
from torch.nn import functional

from go_engine.network.torch_backend.model import NetworkOutputs
from training.learner import MASKED_LOGIT, Losses, TensorBatch, compute_tanh_cross_entropy
from training.loop.settings import LoopConfig

SCORE_HUBER_DELTA = 4.0  # In points.
MAX_IMPORTANCE_RATIO = 2.0
_MIN_PROBABILITY = 1e-20


def get_loss_weights(config: LoopConfig, has_reference: bool) -> dict[str, float]:
    """Return the weight of each loss in use. Every update includes the ownership loss, as Learner requires."""
    weights = {
        "reinforce" if config.method == "reinforce" else "policy": config.policy_weight,
        "value": config.value_weight,
        "score": config.score_weight,
        "reference": config.reference_weight * has_reference,
    }
    return {name: weight for name, weight in weights.items() if weight} | {"ownership": config.ownership_weight}


def get_recorded_loss_weights(config: LoopConfig) -> dict[str, float]:
    """Return the weights for an update on recorded games, which have no ownership targets here."""
    return {"policy": config.recorded_policy_weight, "reply": config.recorded_reply_weight, "ownership": 0.0}


def compute_losses(outputs: NetworkOutputs, targets: TensorBatch, config: LoopConfig) -> Losses:
    """Return the losses and the policy's entropy. `targets` is a TargetBatch, and illegal moves are masked."""
    log_policy = outputs.policy.log_softmax(1)
    reference_logits = config.reference_exponent * targets["reference_logits"]
    log_reference = reference_logits.masked_fill(outputs.policy == MASKED_LOGIT, MASKED_LOGIT).log_softmax(1)
    value_logits = outputs.value[:, None] + outputs.value_slope[:, None] * targets["value_komi"]
    losses = {
        "reference": (log_policy.exp() * (log_policy - log_reference)).sum(1).mean(),
        "value": compute_tanh_cross_entropy(value_logits, targets["value"]),
        "score": functional.huber_loss(outputs.score, targets["ownership"].sum(1), delta=SCORE_HUBER_DELTA),
        "ownership": compute_tanh_cross_entropy(outputs.ownership, targets["ownership"]),
    }
    policy = targets["policy"]
    if config.method == "reinforce":
        # Without the mask, negative advantages would shift probability to passes and eye fills, which are not sampled.
        is_excluded = (policy == 0).scatter(1, targets["move"][:, None], False)
        log_policy = (outputs.policy / config.temperature).masked_fill(is_excluded, MASKED_LOGIT).log_softmax(1)
        probabilities = policy.gather(1, targets["move"][:, None])[:, 0].clamp(min=_MIN_PROBABILITY)
        losses["reinforce"] = compute_reinforce_loss(log_policy, targets["move"], targets["advantage"], probabilities)
    else:
        losses["policy"] = (policy * (policy.clamp(min=_MIN_PROBABILITY).log() - log_policy)).sum(1).mean()
    return losses | {"entropy": -torch.sum(log_policy.exp() * log_policy, 1).mean().detach()}


def compute_reinforce_loss(
    log_policy: Tensor, actions: Tensor, advantages: Tensor, behaviour_probabilities: Tensor
) -> Tensor:
    """Return the policy gradient loss, with truncated importance ratios for actions sampled a few updates earlier."""
    log_probabilities = -functional.nll_loss(log_policy, actions, reduction="none")
    importance_ratios = (log_probabilities.detach().exp() / behaviour_probabilities).clamp(max=MAX_IMPORTANCE_RATIO)
    advantage_scale = advantages.abs().mean().clamp(min=1e-6)  # Keeps this loss in proportion to the other heads'.
    return -(importance_ratios * advantages / advantage_scale * log_probabilities).mean()
