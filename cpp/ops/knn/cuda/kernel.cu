// A thread scans the cloud for each centre, and keeps its nearest points in registers. The lanes of
// a warp read the same point, which is one load. A larger k takes further scans.
#include <cmath>

#include "cuda/clouds.h"
#include "cuda/kernels.h"

namespace jax_cann::cuda {
namespace {

template <int kSlots>
struct Nearest {
  Centres centres;
  int64_t k;
  float* distances;
  int32_t* indices;

  struct Found {
    float squared;
    int32_t index;
  };

  // The next points after `last`. They come by index, so a tie never displaces another.
  JAX_CANN_DEVICE static void scan(const Centres::Centre& centre, Found last,
                                   Found (&slots)[kSlots]) {
    JAX_CANN_UNROLL_BY(2)
    for (uint32_t index = 0; index < centre.size; ++index) {
      const Found point = {squared_distance(read_xyz(centre.cloud, index), centre.at),
                           static_cast<int32_t>(index)};
      if (!(point.squared < slots[kSlots - 1].squared)) continue;
      if (point.squared < last.squared ||
          (point.squared == last.squared && point.index <= last.index))
        continue;
      JAX_CANN_UNROLL_ALL
      for (int slot = kSlots - 1; slot > 0; --slot) {
        if (point.squared < slots[slot].squared)
          slots[slot] = point.squared < slots[slot - 1].squared ? slots[slot - 1] : point;
      }
      if (point.squared < slots[0].squared) slots[0] = point;
    }
  }

  JAX_CANN_DEVICE void operator()(int64_t number, int) const {
    const Centres::Centre centre = centres[number];
    Found last = {-1, -1};
    JAX_CANN_UNROLL_BY(1)
    for (int64_t first = 0; first < k; first += kSlots) {
      Found slots[kSlots];
      JAX_CANN_UNROLL_ALL
      for (Found& slot : slots) slot = {INFINITY, -1};
      if (last.squared < INFINITY) scan(centre, last, slots);
      JAX_CANN_UNROLL_ALL
      for (int slot = 0; slot < kSlots; ++slot) {
        if (first + slot >= k) continue;
        distances[number * k + first + slot] = sqrtf(slots[slot].squared);
        indices[number * k + first + slot] = slots[slot].index;
      }
      last = slots[kSlots - 1];
    }
  }
};

template <int kSlots>
void search(const Knn& params, const Stream& stream) {
  for_each_thread(stream, Nearest<kSlots>{params, params.samples, params.distances, params.indices},
                  params.all_rows());
}

}  // namespace

void knn(const Knn& params, const Stream& stream) {
  params.samples <= 4 ? search<4>(params, stream) : search<16>(params, stream);
}

}  // namespace jax_cann::cuda
