"""Kernels under `gemmlab lab` run this first, so that CUDA cells work after a restart."""

import sys

if "ipykernel" in sys.modules:  # plain Python in one of JupyterLab's terminals runs it too
    magics = sys.modules["IPython"].get_ipython().magics_manager
    magics.register_lazy("attempt", "gemmlab.teaching.notebook")
    magics.register_lazy("cuda", "gemmlab.teaching.notebook")
    del magics
del sys  # this is the reader's namespace
