"""The drop-in for `torch.nn.init`."""
