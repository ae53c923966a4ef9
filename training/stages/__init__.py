"""The stages of `train`. Each implements the Stage protocol of training.trainer."""
