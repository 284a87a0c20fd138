#include "client/src/requests/row_range.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "client/src/requests/inputs.h"

namespace warpfold::internal {

Interval Resolve(const Rows& rows, int64_t length) {
  if (length == kUnknownLength) length = std::numeric_limits<int64_t>::max();
  const auto place = [length](int64_t row) {
    return std::clamp<int64_t>(row < 0 ? row + length : row, 0, length);
  };
  const int64_t start = place(rows.start);
  return {start, std::max(start, place(rows.stop.value_or(length)))};
}

Request CutRows(Request request, Interval rows) {
  request.rows.reset();
  for (const Input* input : AlignedInputsOf(request)) {
    const ArrayView& view = *input->view();
    Shape shape = view.shape();
    if (shape[0] == 1 && request.b && input == &*request.b) continue;
    const size_t row = core::Product(std::span(shape).subspan(1)) * SizeOf(view.dtype());
    shape[0] = rows.size();
    Within(request, input) = ArrayView(view.dtype(), std::move(shape),
                                       view.bytes().subspan(rows.start * row, rows.size() * row));
  }
  return request;
}

std::optional<Request> ApplyRows(const Request& request) {
  if (!request.rows || !std::ranges::all_of(AlignedInputsOf(request), &Input::view)) {
    return std::nullopt;
  }
  return CutRows(request, Resolve(*request.rows, request.a.view()->shape()[0]));
}

}  // namespace warpfold::internal
