"""`matmul` as a PyTorch operation. These modules are imported only once `torch` is."""
