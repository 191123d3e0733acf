// How hopper.cu's producer turns one operand's part of a tile into TMA copies.
#pragma once
#include "hopper_ptx.cuh"
#include "problem.cuh"

// Of the blocks in this cluster that have this slice of K.
template <class Config>
__device__ int first_rank() {
  return Config::cluster_k > 1 ? blockIdx.y * Config::cluster : 0;
}

// TMA is slow to make up the zeros past an edge, so a tile that hangs over the bottom loads rows
// from further up. Those above tile.row belong to another block, and are not stored.
template <class Config>
__device__ int first_loaded_row(const typename Config::Params& p, const Tile& tile) {
  if (Config::grouped_m) return tile.row;  // which may be any row, so no strip would start there
  return min(tile.row, max(0, ceil_div(p.m, 16) * 16 - Config::bm));
}

// A or B, from row (or column) `mn` of `size` on. When SHARERS blocks, whose ranks lie APART, need
// the same tile, each loads a share of it for all of them.
template <class Config, class SharedTile, int SHARERS, int APART>
struct Source {
  static constexpr int BOX_COLS = SharedTile::PANEL_WIDTH, BOX_ROWS = SharedTile::ROWS / SHARERS;
  static_assert(BOX_ROWS % 8 == 0, "each block of a cluster loads a multiple of 8 rows");

  const TensorMap& map;
  int mn, size;
  long long offset;  // of this product's matrix, in elements
  Eviction policy;
  const int rank = blockIdx.x % Config::cluster, share = rank / APART % SHARERS;

  __device__ void load(SharedTile& to, int k, Barrier& full) const {
    constexpr int EVERY_APART = ((1 << SHARERS * APART) - 1) / ((1 << APART) - 1);  // as in 0b0101
    const int blocks = EVERY_APART << (first_rank<Config>() + rank - share * APART);
    for (int along = 0; along < SharedTile::WIDTH; along += BOX_COLS)
      tma_load<(SHARERS > 1)>(to.in_line(share * BOX_ROWS, along), map, corner(k, along), full,
                              blocks, policy);
  }

  __device__ void prefetch(int k) const {
    for (int along = 0; along < SharedTile::WIDTH; along += BOX_COLS)
      tma_prefetch(map, corner(k, along), policy);
  }

  // A box that lies wholly past `size` feeds no stored result, so it takes data instead of zeros.
  __device__ int3 corner(int k, int along) const {
    const int row = share * BOX_ROWS, wanted = mn + (SharedTile::K_MAJOR ? row : along);
    const int stand_in = Config::cluster_n == 1 || mn < size ? mn : 0;
    const int first = wanted < size ? wanted : stand_in;
    const int z = z_of<typename Config::In>(offset);
    return SharedTile::K_MAJOR ? int3{k + along, first, z} : int3{first, k + row, z};
  }
};
