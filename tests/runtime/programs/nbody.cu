// A struct that host and device share, with members for each.
#include <cmath>
#include <ostream>
#include <sstream>

struct Vec {
  float x, y, z;

  __host__ __device__ Vec operator-(Vec other) const {
    return {x - other.x, y - other.y, z - other.z};
  }
  __host__ __device__ float norm() const { return std::sqrt(x * x + y * y + z * z); }
  __host__ std::string str() const {
    std::ostringstream text;
    text << x << ' ' << y << ' ' << z;
    return text.str();
  }
  friend std::ostream& operator<<(std::ostream& out, const Vec& v) { return out << v.str(); }
};

struct Settings {
  int bodies;
  float softening;

  Settings(int argc, char** argv) : bodies(std::stoi(argv[1])), softening(std::stof(argv[2])) {}
  void print(std::ostream& out) const;
  static std::string usage;
};

__global__ void potential(const Vec* places, float* out, Settings settings) {
  float sum = 0;
  for (int j = 0; j < settings.bodies; ++j)
    sum += 1 / ((places[threadIdx.x] - places[j]).norm() + settings.softening);
  out[threadIdx.x] = sum;
}

int main(int argc, char** argv) { potential<<<1, 32>>>(nullptr, nullptr, Settings(argc, argv)); }
