"""gemmlab: GPU matrix multiplication, from a naive kernel to tensor cores."""
