// Kernels along the middle axis of `[outer, len, inner]`. A lane is the `len` elements that share
// the other two indices, and a row is a lane whose `inner` is 1.
//
// When the lanes are too few to fill the chip, each is cut into parts. One launch leaves a result for
// each part, as `[outer, parts, inner]`, and a later one combines them. The cuts depend on the shape
// alone, so a run repeats.

struct Lanes { u64 outer, len, inner, parts, part_len, team_size; };

// The team that takes the elements `first..end` of one lane. If it is not active, there are none.
struct PartTeam : Team {
  u64 lane, part, first, end, start, inner;
  bool active;

  // Kernels for rows leave `inner` out, which saves its arithmetic.
  __device__ PartTeam(const Lanes& lanes, u64 inner = 1) : Team(u32(lanes.team_size), inner > 1), inner(inner) {
    u64 row = item / inner, k = item - row * inner, o = lanes.parts > 1 ? row / lanes.parts : row;
    lane = o * inner + k;
    part = row - o * lanes.parts;
    active = o < lanes.outer;
    first = part * lanes.part_len;
    end = active ? minimum(first + lanes.part_len, lanes.len) : 0;
    start = o * lanes.len * inner + k;
  }

  // The place of the lane's element `i`.
  __device__ u64 at(u64 i) const { return start + i * inner; }

  // The place of the result of the lane's part `n`. That of this team's is `item`.
  __device__ u64 result_of(u64 n) const { return item + (n - part) * inner; }

  __device__ bool leads() const { return active && member == 0; }

  // Calls `use(i, read(i))` for this member's share, in order. Several reads are under way at once,
  // or the wait for each would halve the memory's rate.
  template <class Read, class Use> __device__ void visit(Read read, Use use) const {
    constexpr u32 AHEAD = sizeof(T) == 8 ? 2 : 4;
    u64 i = first + member;
    NO_UNROLL for (; i + (AHEAD - 1) * size < end; i += AHEAD * size) {
      decltype(read(i)) values[AHEAD];
      UNROLL for (u32 n = 0; n < AHEAD; ++n) values[n] = read(i + n * size);
      UNROLL for (u32 n = 0; n < AHEAD; ++n) use(i + n * size, values[n]);
    }
    NO_UNROLL for (; i < end; i += size) use(i, read(i));
  }

  // The reader of this lane in `array`.
  template <class V> __device__ auto elements(const V* array) const {
    return [lane = array + start, inner = inner](u64 i) { return lane[i * inner]; };
  }
};
