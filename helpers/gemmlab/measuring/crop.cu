// Copies the first `width` bytes of some rows, which start `leading` bytes apart, into a matrix
// with no gaps. Each thread stores 16 aligned bytes, so that the copy runs at the speed of memory.
extern "C" __global__ void crop(unsigned char* to, const unsigned char* from, long long rows,
                                long long width, long long leading) {
  const long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * 16;
  if (first >= rows * width) return;
  long long row = first / width, at = first - row * width;

  if (at + 20 <= width) {  // five aligned words hold the 16 bytes, and end inside the row
    const unsigned char* start = from + row * leading + at;
    const unsigned offset = size_t(start) % 4;
    const unsigned* words = reinterpret_cast<const unsigned*>(start - offset);
    auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], 8 * offset); };
    *reinterpret_cast<uint4*>(to + first) = make_uint4(word(0), word(1), word(2), word(3));
    return;
  }

  unsigned char bytes[16] = {};  // all are loaded before any is stored, so the loads overlap
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    if (row < rows) bytes[i] = from[row * leading + at];
    if (++at == width) at = 0, ++row;
  }
#pragma unroll
  for (int i = 0; i < 16; ++i)
    if (first + i < rows * width) to[first + i] = bytes[i];
}
