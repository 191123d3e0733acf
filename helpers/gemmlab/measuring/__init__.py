"""Is it right, and how fast is it? References, the checker, timing, cuBLAS and saved results."""
