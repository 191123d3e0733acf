"""What to tell a process that was forked after CUDA had started."""

PROBLEM = "this process is a fork of one that had started CUDA, and CUDA does not survive that."
REMEDY = 'Start the process afresh, as multiprocessing.get_context("spawn") does.'
FORKED = f"the GPU cannot be used: {PROBLEM} {REMEDY}"
