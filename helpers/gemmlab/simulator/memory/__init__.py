"""The bytes that kernels address: global, shared and local memory, and tensor maps."""
