// Two ways to copy a row-major K×N matrix of bytes, with any N, so that every row of the copy
// starts on a 16-byte boundary. Both read single bytes, and write words of four.

// The same rows with zeros after each, up to the leading dimension `ld`, a multiple of 16.
// Launch with 256 threads a block, K blocks along x, and one along y for each 1024 bytes of a row.
extern "C" __global__ void pad(const unsigned char* b, unsigned* padded, int n, int ld) {
  const size_t row = blockIdx.x;
  const int col = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
  if (col >= ld) return;

  unsigned word = 0;
  for (int i = 0; i < 4; ++i)
    if (col + i < n) word |= unsigned(b[row * n + col + i]) << 8 * i;
  padded[(row * ld + col) / 4] = word;
}

// The transpose: N rows of K bytes, one for each column of B. K is a multiple of 16.
// Launch with 32×8 threads a block and one block for each 32 columns (x) and 128 rows (y) of B.
extern "C" __global__ void transpose(const unsigned char* b, unsigned* columns, int k, int n) {
  __shared__ unsigned square[32][33];  // the spare word puts a column's words in different banks
  const int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 128;

  for (int y = threadIdx.y; y < 32; y += 8) {  // neighbouring lanes read neighbouring columns
    unsigned word = 0;
    if (left + x < n && top + 4 * y < k)
      for (int i = 0; i < 4; ++i)
        word |= unsigned(b[size_t(top + 4 * y + i) * n + left + x]) << 8 * i;
    square[y][x] = word;
  }
  __syncthreads();  // the square is whole before it is read the other way

  for (int y = threadIdx.y; y < 32; y += 8)  // neighbouring lanes write neighbouring words
    if (left + y < n && top + 4 * x < k)
      columns[(size_t(left + y) * k + top) / 4 + x] = square[x][y];
}
