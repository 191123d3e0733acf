"""Follows values that nothing has set, until they reach memory, an address or a branch.

Right kernels hold such values too, and then overwrite them, mask them or select them away. So an
unset value is only marked, bit by bit, and the marks travel with it.
"""
