#include "runtime/pages.h"

#include <algorithm>
#include <array>

namespace tilestitch::runtime {

const std::byte* Pages::read(Buffer& buffer, const Index* index, Index offset, Stitcher& stitcher,
                             LiveGraph& graph) {
  Page& page = pages_[buffer.number];
  if (offset >= page.offset && offset - page.offset < std::ssize(page.bytes)) {
    return page.bytes.data() + (offset - page.offset);
  }

  // A page is a box whose elements are adjacent: whole trailing axes, and a stretch of one more.
  std::array<Range, kMaxRank> box;
  Index bytes = buffer.element_bytes;
  page.offset = offset;
  bool whole = true;
  for (int axis = buffer.rank - 1; axis >= 0; --axis) {
    const bool adjacent = whole && buffer.strides[axis] * buffer.element_bytes == bytes;
    const Index most = adjacent ? Device::kPageBytes / bytes : 1;
    const Index begin = index[axis] / most * most;
    box[axis] = {begin, std::min(begin + most, buffer.shape[axis])};
    page.offset -= (index[axis] - begin) * bytes;
    bytes *= box[axis].end - begin;
    whole = whole && box[axis].end - begin == buffer.shape[axis];
  }
  const std::byte* copy =
      graph.fetch(stitcher.writers_of(buffer, box.data()), buffer.data + page.offset, bytes);
  page.bytes.assign(copy, copy + bytes);
  return page.bytes.data() + (offset - page.offset);
}

}  // namespace tilestitch::runtime
