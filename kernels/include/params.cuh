// What a library kernel is told about its problem, and how a block finds its share of it.
#pragma once
#include "types.cuh"

// Whatever shapes the inner loops is fixed at compile time. An operand is "K-major" when
// neighbours along K are neighbours in memory: a row-major A is, and a row-major B is not.
#ifndef A_K_MAJOR
#define A_K_MAJOR 1
#endif
#ifndef B_K_MAJOR
#define B_K_MAJOR 0
#endif
#ifndef SUM_A  // also sum each row of A along K
#define SUM_A 0
#endif
#ifndef SUM_B  // also sum each column of B along K
#define SUM_B 0
#endif
#ifndef VECTOR_STORE  // the rows of C and D are whole, aligned 16-byte vectors
#define VECTOR_STORE 0
#endif
#ifndef GROUP  // rows of tiles that the grid covers before it moves down; see find_tile
#define GROUP 8
#endif

// A or B, as lines of neighbouring elements whose starts lie `pitch` elements apart.
struct Operand {
  const In* data;
  long long pitch;
};

template <class T>
struct Matrix {
  T* data;
  long long row_stride, col_stride;

  __device__ T* at(int row, int col) const {
    return data + row * row_stride + col * (VECTOR_STORE ? 1 : col_stride);
  }
};

// The one argument of every library kernel: D = alpha·A·B + beta·C.
struct Params {
  Operand a, b;
  Matrix<const Out> c;
  Matrix<Out> d;
  Acc* sums;          // of A or B along K
  Acc* partial;       // split-K: what each slice adds to A·B
  Acc* partial_sums;  // split-K: what each slice adds to `sums`
  int* turns;         // serial split-K: which slice may write next
  int m, n, k;
  int k_per_slice, slices;
  int partial_pitch;
  Acc alpha, beta;
};

// One block's share of the work: a tile of D, over one slice of K.
struct Tile {
  int index, slice;
  int row, col;  // of its first element
  int k_begin, k_end;
};

// Blocks with nearby indices run at the same time. Numbering tiles down GROUP rows before moving
// right keeps those blocks on a few rows of A and a few columns of B, which then stay in L2.
template <int ROWS, int COLS>
__device__ Tile find_tile(const Params& p, unsigned index, int slice) {
  const unsigned per_group = GROUP * ceil_div(p.n, COLS);
  const unsigned top = index / per_group * GROUP, within = index % per_group;
  const unsigned height = min(GROUP, ceil_div(p.m, ROWS) - top);
  const int k_begin = slice * p.k_per_slice;
  return {int(index),
          slice,
          int(top + within % height) * ROWS,
          int(within / height) * COLS,
          k_begin,
          k_begin + min(p.k_per_slice, p.k - k_begin)};
}

// Every tile in a row of tiles sees the same rows of A, so only the first sums them. B likewise.
__device__ inline bool owns_sums(const Tile& tile) {
  return (SUM_A && tile.col == 0) || (SUM_B && tile.row == 0);
}
