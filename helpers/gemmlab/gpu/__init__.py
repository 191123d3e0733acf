"""The PyCUDA back end. Only `probe` can be imported on a machine without a driver.

cuda.bindings supplies what PyCUDA lacks: parameter offsets, other libraries' streams,
stream-ordered memory, tensor maps and graphs.
"""
