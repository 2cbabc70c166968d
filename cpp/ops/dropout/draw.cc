// Draws the Ascend 950's mask and applies it, in one pass. docs/operators.md gives the layout:
// each of the chip's threads takes `width` elements at a time, from blocks of four random words.
#include "ops/dropout/philox.h"
#include "ops/dropout/scale.h"

namespace jax_cann::JAX_CANN_ISA::dropout {
namespace {

// A step draws this many vectors of blocks.
constexpr int kSets = 4;
constexpr int64_t kStepBlocks = kSets * kLanes;

struct Layout {
  int64_t threads;
  int width;
};

Layout layout_of(uint64_t elements, DType dtype) {
  int width = static_cast<int>(16 / size_of(dtype));
  while (elements % width != 0) width /= 2;
  const uint64_t groups = elements / 256 + (elements % 256 != 0);
  return {256 * static_cast<int64_t>(groups < 1 ? 1 : groups < 624 ? groups : 624), width};
}

// The uniform number grows with the word, so the words that are kept are those below a limit.
uint64_t first_dropped_word(float keep) {
  uint64_t low = 0, high = uint64_t{1} << 32;
  while (low < high) {
    const uint64_t middle = (low + high) / 2;
    if (static_cast<float>(middle) * 0x1p-32f + 0x1p-33f < keep) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

template <class T>
class Masker {
 public:
  explicit Masker(const Run& run) : Masker(run, first_dropped_word(run.keep)) {}

  // Masks the kPairSize elements from `at` on, as far as they are in the run.
  JAX_CANN_INLINE void mask(int64_t at, Floats first_words, Floats second_words) const {
    Mask kept[2] = {is_kept(first_words), is_kept(second_words)};
    const uint32_t bits = sign_bits(kept[0]) | sign_bits(kept[1]) << kLanes;
    if (__builtin_expect(at + kPairSize <= size_, true)) {
      std::memcpy(mask_ + (at >> 3), &bits, kPairSize / 8);
      scaler_.scale(x_ + at, kept, y_ + at, kPairSize);
    } else if (at < size_) {
      mask_last(at, bits, kept[0], kept[1]);
    }
  }

 private:
  Masker(const Run& run, uint64_t limit)
      : scaler_(run.keep, run.streams),
        limit_(splat(static_cast<int32_t>(limit ^ 0x80000000))),
        keeps_all_(splat(limit >> 32 ? -1 : 0)),
        x_(static_cast<const T*>(run.x.data)),
        y_(static_cast<T*>(run.y.data)),
        mask_(run.mask),
        size_(run.size) {}

  // An unsigned comparison, done as a signed one because AVX2 has only those.
  JAX_CANN_INLINE Mask is_kept(Floats words) const {
    return ((bits_as<Ints>(words) ^ INT32_MIN) < limit_) | keeps_all_;
  }

  __attribute__((noinline)) void mask_last(int64_t at, uint32_t bits, Mask first,
                                           Mask second) const {
    const int64_t count = (size_ - at) % kPairSize;
    bits &= (uint32_t{1} << count) - 1;
    for (int64_t byte = 0; byte * 8 < count; ++byte)
      mask_[at / 8 + byte] = static_cast<uint8_t>(bits >> 8 * byte);
    scaler_.scale(x_ + at, {first, second}, y_ + at, count);
  }

  Scaler scaler_;
  Ints limit_;
  Mask keeps_all_;
  const T* x_;
  T* y_;
  uint8_t* mask_;
  int64_t size_;
};

// `first_element` is the run's place in the whole array.
template <int kWidth, class T>
void draw_steps(const Run& run, const uint32_t* stream, uint64_t first_element, int64_t threads,
                Range steps) {
  constexpr int kBlocksPerThread = kWidth == 8 ? 2 : 1;
  constexpr int64_t kStepThreads = kStepBlocks / kBlocksPerThread;
  const Philox philox(stream[DropoutDraw::kSeedLow], stream[DropoutDraw::kSeedHigh]);
  const Masker<T> masker(run);
  const uint64_t offset =
      uint64_t{stream[DropoutDraw::kOffsetHigh]} << 32 | stream[DropoutDraw::kOffsetLow];

  // Blocks go to the lanes in the order that a transpose of quads undoes.
  const Ints lanes = lane_numbers();
  const Ints order = kWidth >= 4 ? lanes % 4 * (kLanes / 4) + lanes / 4 : lanes;

  const uint64_t visit = first_element / kWidth + steps.begin * kStepThreads;
  int64_t thread = visit % threads;
  uint64_t sweep = visit / threads;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    const uint64_t counter = offset / 4 + sweep * kBlocksPerThread;
    Words blocks[kSets][4];
    JAX_CANN_UNROLL
    for (int set = 0; set < kSets; ++set) {
      const Ints block = order + set * kLanes;
      const Ints own_thread = block / kBlocksPerThread + static_cast<int32_t>(thread);
      // In a shard, a step can run past the last thread and into the next sweep.
      const Mask wraps = own_thread >= static_cast<int32_t>(threads);
      const Words later = bits_as<Words>(block % kBlocksPerThread + (wraps & kBlocksPerThread));
      blocks[set][0] = later + static_cast<uint32_t>(counter);
      blocks[set][1] =
          static_cast<uint32_t>(counter >> 32) - bits_as<Words>(blocks[set][0] < later);
      blocks[set][2] = bits_as<Words>(own_thread - (wraps & static_cast<int32_t>(threads)));
      blocks[set][3] = Words{};
    }
    philox.encrypt(blocks);

    Floats words[kSets][4];
    JAX_CANN_UNROLL
    for (int i = 0; i < 4 * kSets; ++i) words[i / 4][i % 4] = bits_as<Floats>(blocks[i / 4][i % 4]);
    JAX_CANN_UNROLL
    for (int i = 0; i < (kWidth == 1 ? 2 * kSets : kSets); ++i) {
      if constexpr (kWidth == 1) {
        // A block's words belong to elements a whole sweep apart.
        const int word = i / (kSets / 2), set = i % (kSets / 2) * 2;
        masker.mask((step * kStepThreads - thread) * 4 + word * threads + thread + set * kLanes,
                    words[set][word], words[set + 1][word]);
      } else if constexpr (kWidth == 2) {
        Floats pairs[2] = {words[i][0], words[i][1]};
        zip(pairs);
        masker.mask((kSets * step + i) * kPairSize, pairs[0], pairs[1]);
      } else {
        transpose_quads(words[i]);
        masker.mask(2 * (kSets * step + i) * kPairSize, words[i][0], words[i][1]);
        masker.mask((2 * (kSets * step + i) + 1) * kPairSize, words[i][2], words[i][3]);
      }
    }
    thread += kStepThreads;
    if (thread >= threads) {
      thread -= threads;
      ++sweep;
    }
  }
}

const uint32_t* stream_of(const DropoutDraw& params, int64_t entry) {
  return params.stream + params.stream_batch.slice_of(entry) * DropoutDraw::kWords;
}

template <class T>
void draw(const DropoutDraw& params, const Workers& workers) {
  // Every run is of one array's size. Only rows of whole bytes can be parts of an array.
  const bool may_be_shard = params.length % 8 == 0;
  const uint64_t rows = may_be_shard ? stream_of(params, 0)[DropoutDraw::kTotalRows] : 1;
  const auto [threads, width] = layout_of(rows * params.length, params.x.dtype);
  const int64_t size = params.rows_per_run * params.length;
  const int64_t blocks = width == 1
                             ? size / (4 * threads) * threads + least(size % (4 * threads), threads)
                             : size / least(width, 4);
  const auto draw_run = width == 1   ? draw_steps<1, T>
                        : width == 2 ? draw_steps<2, T>
                        : width == 4 ? draw_steps<4, T>
                                     : draw_steps<16 / sizeof(T), T>;
  const Streaming streaming = streaming_of("dropout_draw", params);
  workers.for_runs(
      run_count(params), ceil_div(blocks, kStepBlocks), 8 * kStepBlocks,
      [&, threads = threads](int64_t index, Range steps) {
        const Run run = run_of(params, index, streaming);
        const uint64_t row =
            may_be_shard ? params.row_numbers[params.row_numbers_batch.slice_of(run.entry)] : 0;
        draw_run(run, stream_of(params, run.entry), row * params.length, threads, steps);
      });
}

}  // namespace

void dropout_draw(const DropoutDraw& params, const Workers& workers) {
  with_type(params.x, [&](auto* x) { draw<std::decay_t<decltype(*x)>>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA::dropout
