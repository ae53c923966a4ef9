"""The torch back end, which runs float weights on the CPU or a GPU. It needs the `train` extra."""
