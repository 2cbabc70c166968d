// Moving values between lanes: gathers, transposes and horizontal sums.
#pragma once

#include <utility>

#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA {

// Lane i of the result is lane kSource(i) of `a` followed by `b`.
template <int (*kSource)(int), class V, int... kLane>
JAX_CANN_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  return __builtin_shuffle(a, b, Ints{kSource(kLane)...});
#endif
}
template <int (*kSource)(int), class V>
JAX_CANN_INLINE V shuffle(V a, V b) {
  return shuffle<kSource>(a, b, std::make_integer_sequence<int, kLanes>{});
}

// Only AVX-512 defines the next three. This is a shuffle whose `lanes` vary, modulo 2 * kLanes.
template <class V>
V pick(V a, V b, Ints lanes);
// From 4 * kLanes bfloat16 values, widened. Each lane has its place in its high 16 bits.
template <class V>
V pick_bfloat16(V a, V b, Ints places);
// See avx512.h.
template <int kRows, class T>
void gather_pairs_of_rows(const T* const (&rows)[kRows], const uint32_t* offsets,
                          Floats (&pairs)[kRows][2]);

// One pattern for each quad of lanes, which is the cheap kind of shuffle on x86. 0 to 3 name the
// lanes of a's quad, and 4 to 7 those of b's.
template <int... kPattern>
constexpr int in_quads(int lane) {
  constexpr int kPicks[] = {kPattern...};
  const int pick = kPicks[lane % 4];
  return pick / 4 * kLanes + lane / 4 * 4 + pick % 4;
}

template <int kFirst>
constexpr int every_other_quad(int lane) {
  return (lane / 4 * 2 + kFirst) * 4 + lane % 4;
}

template <int kMembers, int kMember>
constexpr int member_from_two(int lane) {
  return (lane * kMembers + kMember) % (2 * kLanes);
}
template <int kMember>
constexpr int member_from_rest(int lane) {
  const int at = lane * 3 + kMember;
  return at < 2 * kLanes ? lane : at - kLanes;
}

template <int kMember, int kMembers>
JAX_CANN_INLINE Floats member_of(const Floats (&parts)[kMembers]) {
  const Floats early = shuffle<member_from_two<kMembers, kMember>>(parts[0], parts[1]);
  return kMembers == 2 ? early : shuffle<member_from_rest<kMember>>(early, parts[kMembers - 1]);
}

// Loads kLanes consecutive tuples as one vector for each member.
template <int kMembers>
JAX_CANN_INLINE void load_unzipped(const float* tuples, Floats (&v)[kMembers]) {
  Floats parts[kMembers];
  if constexpr (kLanes == 16) {
    JAX_CANN_UNROLL
    for (int i = 0; i < kMembers; ++i) parts[i] = in_register(load(tuples + i * kLanes));
    v[0] = member_of<0>(parts);
    v[1] = member_of<1>(parts);
    if constexpr (kMembers == 3) v[2] = member_of<2>(parts);
    return;
  }
  // Only AVX-512 shuffles two vectors across quads at once, so each quad gets four whole tuples.
  JAX_CANN_UNROLL
  for (int i = 0; i < kMembers; ++i) {
    parts[i] = join_quads(
        [&](int quad) JAX_CANN_INLINE_LAMBDA { return tuples + 4 * (quad * kMembers + i); });
  }
  if constexpr (kMembers == 2) {
    v[0] = shuffle<in_quads<0, 2, 4, 6>>(parts[0], parts[1]);
    v[1] = shuffle<in_quads<1, 3, 5, 7>>(parts[0], parts[1]);
  } else {
    const Floats late_xy = shuffle<in_quads<2, 3, 5, 6>>(parts[1], parts[2]);
    const Floats early_yz = shuffle<in_quads<1, 2, 4, 5>>(parts[0], parts[1]);
    v[0] = shuffle<in_quads<0, 3, 4, 6>>(parts[0], late_xy);
    v[1] = shuffle<in_quads<0, 2, 5, 7>>(early_yz, late_xy);
    v[2] = shuffle<in_quads<1, 3, 4, 7>>(early_yz, parts[2]);
  }
}

template <int kPart>
constexpr int pairs_of(int lane) {
  return lane % 2 * kLanes + (kPart * kLanes + lane) / 2;
}

// In kLanes triples, no two of a member's values have the same lane. This puts each in its own.
template <int kMember>
constexpr int to_lane_in_triples(int lane) {
  int at = lane;
  while (at % 3 != kMember) at += kLanes;
  return at / 3;
}
template <int kPart, int kMember>
constexpr int with_member(int lane) {
  return (kPart * kLanes + lane) % 3 == kMember ? kLanes + lane : lane;
}
template <int kPart>
JAX_CANN_INLINE Floats part_of_triples(Floats a, Floats b, Floats c) {
  return shuffle<with_member<kPart, 2>>(shuffle<with_member<kPart, 1>>(a, b), c);
}

// Turns one vector for each member into kLanes consecutive tuples.
JAX_CANN_INLINE void zip(Floats (&v)[2]) {
  const Floats first = shuffle<pairs_of<0>>(v[0], v[1]);
  v[1] = shuffle<pairs_of<1>>(v[0], v[1]);
  v[0] = first;
}
JAX_CANN_INLINE void zip(Floats (&v)[3]) {
  // The compiler would merge these into the blends, and then permute for each part.
  const Floats a = in_register(shuffle<to_lane_in_triples<0>>(v[0], v[0]));
  const Floats b = in_register(shuffle<to_lane_in_triples<1>>(v[1], v[1]));
  const Floats c = in_register(shuffle<to_lane_in_triples<2>>(v[2], v[2]));
  v[0] = part_of_triples<0>(a, b, c);
  v[1] = part_of_triples<1>(a, b, c);
  v[2] = part_of_triples<2>(a, b, c);
}

// Transposes the 4 by 4 matrix in each quad of lanes.
JAX_CANN_INLINE void transpose_quads(Floats* v) {
  const Floats low01 = shuffle<in_quads<0, 1, 4, 5>>(v[0], v[1]);
  const Floats high01 = shuffle<in_quads<2, 3, 6, 7>>(v[0], v[1]);
  const Floats low23 = shuffle<in_quads<0, 1, 4, 5>>(v[2], v[3]);
  const Floats high23 = shuffle<in_quads<2, 3, 6, 7>>(v[2], v[3]);
  v[0] = shuffle<in_quads<0, 2, 4, 6>>(low01, low23);
  v[1] = shuffle<in_quads<1, 3, 5, 7>>(low01, low23);
  v[2] = shuffle<in_quads<0, 2, 4, 6>>(high01, high23);
  v[3] = shuffle<in_quads<1, 3, 5, 7>>(high01, high23);
}

constexpr int dealt_to_quads(int lane) { return lane % 4 * (kLanes / 4) + lane / 4; }
constexpr int collected_from_quads(int lane) {
  return lane % (kLanes / 4) * 4 + lane / (kLanes / 4);
}

// The same for four members, and back.
JAX_CANN_INLINE void zip(Floats (&v)[4]) {
  JAX_CANN_UNROLL
  for (Floats& member : v) member = shuffle<dealt_to_quads>(member, member);
  transpose_quads(v);
}
JAX_CANN_INLINE void unzip(Floats (&v)[4]) {
  transpose_quads(v);
  JAX_CANN_UNROLL
  for (Floats& member : v) member = shuffle<collected_from_quads>(member, member);
}

JAX_CANN_INLINE void load_unzipped(const float* tuples, Floats (&v)[4]) {
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k)
    v[k] = join_quads([&](int quad) JAX_CANN_INLINE_LAMBDA { return tuples + 4 * (4 * quad + k); });
  transpose_quads(v);
}

// Transposes kLanes vectors.
JAX_CANN_INLINE void transpose(Floats (&v)[kLanes]) {
  constexpr int kQuads = kLanes / 4;
  JAX_CANN_UNROLL
  for (int i = 0; i < kLanes; i += 4) transpose_quads(v + i);
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) {
    JAX_CANN_UNROLL
    for (int step = 1; step < kQuads; step *= 2) {
      Floats dealt[kQuads];
      JAX_CANN_UNROLL
      for (int i = 0; i < kQuads / 2; ++i) {
        dealt[i] = shuffle<every_other_quad<0>>(v[8 * i + k], v[8 * i + 4 + k]);
        dealt[i + kQuads / 2] = shuffle<every_other_quad<1>>(v[8 * i + k], v[8 * i + 4 + k]);
      }
      JAX_CANN_UNROLL
      for (int i = 0; i < kQuads; ++i) v[4 * i + k] = dealt[i];
    }
  }
}

// Splits the 8 bytes at each lane's address into their two words.
template <class At>
JAX_CANN_INLINE void gather_word_pairs(At at, Floats* words) {
  const Floats a = join_pairs([&](int i) JAX_CANN_INLINE_LAMBDA { return at(i / 2 * 4 + i % 2); });
  const Floats b =
      join_pairs([&](int i) JAX_CANN_INLINE_LAMBDA { return at(i / 2 * 4 + i % 2 + 2); });
  words[0] = shuffle<in_quads<0, 2, 4, 6>>(a, b);
  words[1] = shuffle<in_quads<1, 3, 5, 7>>(a, b);
}

// The two elements at `pair`, over and over.
template <class T>
JAX_CANN_INLINE Floats splat_pair(const T* pair) {
  if constexpr (std::is_same_v<T, float>) {
    return bits_as<Floats>(Longs{} + read_as<uint64_t>(pair));
  } else {
    const auto pairs = Vector<uint32_t, kLanes / 2>{} + read_as<uint32_t>(pair);
    return load(reinterpret_cast<const T*>(&pairs));
  }
}

// Each lane of `packed` holds two values of the 16-bit type T.
template <class T>
JAX_CANN_INLINE void unpack_halves(Floats packed, Floats* values) {
  const Words words = bits_as<Words>(packed);
  if constexpr (std::is_integral_v<T>) {
    values[0] = from_integers<T>(words & 0xffff);
    values[1] = from_integers<T>(words >> 16);
  } else if constexpr (!std::is_same_v<T, Float16>) {
    values[0] = bits_as<Floats>(words << 16);
    values[1] = bits_as<Floats>(words & 0xffff0000);
  } else {
    values[0] = from_float16(narrow(words & 0xffff));
    values[1] = from_float16(narrow(words >> 16));
  }
}

// values[k][lane] = at(lane)[k], for kCount of 1, 2 or 4 neighbouring elements.
template <int kCount, class At>
JAX_CANN_INLINE void gather(At at, Floats* values) {
  using T = std::decay_t<decltype(*at(0))>;
  if constexpr (std::is_same_v<T, float>) {
    if constexpr (kCount == 1) {
      values[0] = join_words(at);
    } else if constexpr (kCount == 2) {
      gather_word_pairs(at, values);
    } else {
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) {
        values[k] = join_quads([&](int quad) JAX_CANN_INLINE_LAMBDA { return at(4 * quad + k); });
      }
      transpose_quads(values);
    }
  } else if constexpr (sizeof(T) == 1) {
    Words words;
    if constexpr (kCount == 4) {
      words = bits_as<Words>(join_words(at));
    } else {
      using Piece = std::conditional_t<kCount == 1, uint8_t, uint16_t>;
      Shorts pieces = {};
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) pieces[lane] = read_as<Piece>(at(lane));
      words = widen(pieces);
    }
    JAX_CANN_UNROLL
    for (int k = 0; k < kCount; ++k) values[k] = from_integers<T>(words >> 8 * k & 0xff);
  } else if constexpr (kCount == 1) {
    Shorts halves = {};
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) halves[lane] = static_cast<uint16_t>(*at(lane));
    values[0] = load(reinterpret_cast<const T*>(&halves));
  } else if constexpr (kCount == 2) {
    unpack_halves<T>(join_words(at), values);
  } else {
    Floats words[2];
    gather_word_pairs(at, words);
    unpack_halves<T>(words[0], values);
    unpack_halves<T>(words[1], values + 2);
  }
}

// Quad q of the result holds the four elements at `at(q)`.
template <class At>
JAX_CANN_INLINE Floats load_quads(At at) {
  using T = std::decay_t<decltype(*at(0))>;
  if constexpr (std::is_same_v<T, float>) {
    return join_quads(at);
  } else {
    using Quad = std::conditional_t<sizeof(T) == 1, uint32_t, uint64_t>;
    Vector<Quad, kLanes / 4> quads = {};
    JAX_CANN_UNROLL
    for (int quad = 0; quad < kLanes / 4; ++quad) quads[quad] = read_as<Quad>(at(quad));
    return load(reinterpret_cast<const T*>(&quads));
  }
}

// A vector as runs of up to 8 lanes.
constexpr int kRunLanes = least(kLanes, 8), kRunsPerVector = kLanes / kRunLanes;

// Run r of the result holds the elements at `at(r)`.
template <class At>
JAX_CANN_INLINE Floats load_runs(At at) {
  using T = std::decay_t<decltype(*at(0))>;
  if constexpr (kRunsPerVector == 1) {
    return load(at(0));
  } else if constexpr (sizeof(T) == 1) {
    const Vector<uint64_t, 2> joined = {read_as<uint64_t>(at(0)), read_as<uint64_t>(at(1))};
    return load(reinterpret_cast<const T*>(&joined));
  } else {
    using Run = Vector<std::conditional_t<std::is_same_v<T, float>, float, uint16_t>, kRunLanes>;
    const auto joined = join_halves(read_as<Run>(at(0)), read_as<Run>(at(1)));
    return load(reinterpret_cast<const T*>(&joined));
  }
}

// For `shuffle`: two of the four runs of `a` followed by `b`.
template <int kLow, int kHigh>
constexpr int runs_of(int lane) {
  return (lane < kRunLanes ? kLow : kHigh) * kRunLanes + lane % kRunLanes;
}

template <int kDistance>
constexpr int partner(int lane) {
  return lane ^ kDistance;
}

// Run r of the result is filled with values[r].
JAX_CANN_INLINE Floats splat_runs(const float* values) {
  return lane_numbers() < kRunLanes ? splat(values[0]) : splat(values[kRunsPerVector - 1]);
}

// Lane k of each quad of `a`, in all four lanes of that quad.
JAX_CANN_INLINE Floats spread_in_quads(Floats a, int k) {
  return k == 0   ? shuffle<in_quads<0, 0, 0, 0>>(a, a)
         : k == 1 ? shuffle<in_quads<1, 1, 1, 1>>(a, a)
         : k == 2 ? shuffle<in_quads<2, 2, 2, 2>>(a, a)
                  : shuffle<in_quads<3, 3, 3, 3>>(a, a);
}

// at(lane)[k] = values[k][lane], for k below 4. Overwrites `values`.
template <class At>
JAX_CANN_INLINE void scatter_quads(Floats* values, At at) {
  transpose_quads(values);
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) {
    split_quads(values[k], [&](int quad) JAX_CANN_INLINE_LAMBDA { return at(4 * quad + k); });
  }
}

// Lane 4 * q + k of the result is the sum of quad q of rows[k].
JAX_CANN_INLINE Floats sum_quads(const Floats* rows) {
  const auto add_neighbours = [](Floats a, Floats b) JAX_CANN_INLINE_LAMBDA {
    return shuffle<in_quads<0, 2, 4, 6>>(a, b) + shuffle<in_quads<1, 3, 5, 7>>(a, b);
  };
  return add_neighbours(add_neighbours(rows[0], rows[1]), add_neighbours(rows[2], rows[3]));
}

// Quad q of the result is the sum of the quads of rows[q].
JAX_CANN_INLINE Floats sum_across_quads(const Floats* rows) {
  Floats sums[kLanes / 4];
  JAX_CANN_UNROLL
  for (int i = 0; i < kLanes / 4; ++i) sums[i] = rows[i];
  JAX_CANN_UNROLL
  for (int count = kLanes / 8; count > 0; count /= 2) {
    JAX_CANN_UNROLL
    for (int i = 0; i < count; ++i) {
      const Floats a = sums[2 * i], b = sums[2 * i + 1];
      sums[i] = shuffle<every_other_quad<0>>(a, b) + shuffle<every_other_quad<1>>(a, b);
    }
  }
  return sums[0];
}

// Lane i of the result is the sum of the lanes of rows[i].
JAX_CANN_INLINE Floats sum_each(const Floats (&rows)[kLanes]) {
  Floats sums[kLanes / 4];
  JAX_CANN_UNROLL
  for (int i = 0; i < kLanes / 4; ++i) sums[i] = sum_quads(rows + 4 * i);
  return sum_across_quads(sums);
}

}  // namespace jax_cann::JAX_CANN_ISA
