// Which slice of K a block takes. Under serial split-K a slice waits for the one before it. A GPU
// starts blocks in no promised order, so that one's block could be waiting for this one's SM.
// Giving out a tile's slices in the order that blocks ask means that it is always running already.
#pragma once
#include "epilogue.cuh"

// `place` is the slice that the block would take by its index. One thread of the block, or of its
// cluster, `leads`: it draws a ticket, and leaves it where the others look.
__device__ inline int claim_slice(const Params& p, int tile, int tiles, int place, bool leads) {
  if (!SERIAL_SPLIT) return place;
  int* const drawn = p.turns + size_t(tiles) * 32 + size_t(tile) * (1 + p.slices);
  int* const ticket = drawn + 1 + place;
  wait_for_earlier_kernels();
  if (leads) store_release(ticket, atomicAdd(drawn, 1) + 1);
  int number;
  do number = load_acquire(ticket);
  while (number == 0);
  return number - 1;
}

// The same for a grid with tiles along x and slices along y. Every thread calls it, once.
__device__ inline int claim_slice(const Params& p) {
  return claim_slice(p, blockIdx.x, gridDim.x, blockIdx.y, threadIdx.x == 0);
}
