"""Following warps through SASS, at any size.

Only the instructions that lead to an address or a branch are executed, and a loop whose trips
repeat is skipped over. What is left is a trace: which warps ran which instructions, and what each
of their memory accesses touched.
"""
