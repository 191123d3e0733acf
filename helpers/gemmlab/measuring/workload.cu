// Small kernels that make, copy and inspect benchmark matrices, which are too large to send to the
// host and back for every measurement. Elements are 1, 2, 4 or 8 bytes wide, as `size` says.
using Bits = unsigned long long;

#define FOR_EACH(i, count)                                                          \
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
       i += (long long)gridDim.x * blockDim.x)

__device__ Bits load(const void* x, long long i, int size) {
  if (size == 1) return ((const unsigned char*)x)[i];
  if (size == 2) return ((const unsigned short*)x)[i];
  if (size == 4) return ((const unsigned*)x)[i];
  return ((const Bits*)x)[i];
}

__device__ void store(void* x, long long i, int size, Bits value) {
  if (size == 1) ((unsigned char*)x)[i] = value;
  if (size == 2) ((unsigned short*)x)[i] = value;
  if (size == 4) ((unsigned*)x)[i] = value;
  if (size == 8) ((Bits*)x)[i] = value;
}

// Each element is drawn from a table that numpy filled, so any type and distribution will do.
extern "C" __global__ void draw(void* x, long long count, int size, const void* table,
                                int table_bits, Bits seed) {
  FOR_EACH(i, count) {
    Bits hash = (i + (seed << 48)) * 0x9E3779B97F4A7C15ull;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93ull;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93ull;
    store(x, i, size, load(table, hash >> (64 - table_bits), size));
  }
}

extern "C" __global__ void fill(void* x, long long count, int size, Bits value) {
  FOR_EACH(i, count) store(x, i, size, value);
}

// Counts the elements whose bits under `mask` equal `pattern`.
extern "C" __global__ void scan(const void* x, long long count, int size, Bits mask, Bits pattern,
                                Bits* found) {
  Bits matches = 0;
  FOR_EACH(i, count) matches += (load(x, i, size) & mask) == pattern;
  if (matches) atomicAdd(found, matches);
}

// out[r, c] = x[row_offsets[r] + column_offsets[c]]
extern "C" __global__ void gather(void* out, long long count, int size, const void* x,
                                  const long long* row_offsets, const long long* column_offsets,
                                  int columns) {
  FOR_EACH(i, count) {
    store(out, i, size, load(x, row_offsets[i / columns] + column_offsets[i % columns], size));
  }
}

// Pads or crops a strided matrix into a row-major one, an element a thread as a framework would.
// A block takes whole rows.
extern "C" __global__ void resize(void* out, int out_rows, int out_columns, int size, const void* x,
                                  int rows, int columns, long long row_step,
                                  long long column_step) {
  for (long long row = blockIdx.x; row < out_rows; row += gridDim.x) {
    for (int column = threadIdx.x; column < out_columns; column += blockDim.x) {
      bool inside = row < rows && column < columns;
      Bits value = inside ? load(x, row * row_step + column * column_step, size) : 0;
      store(out, row * out_columns + column, size, value);
    }
  }
}

// Keeps the GPU busy while the host queues the calls that follow.
extern "C" __global__ void wait(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}
