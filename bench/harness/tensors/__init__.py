"""The rows that take turns with PyTorch in one process, on the same tensors."""
