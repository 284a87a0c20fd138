#include "kernels/cpu/thread_pool.h"

#include <algorithm>

#include "kernels/exact/portable.h"
#include "kernels/types/float_mode.h"

namespace warpfold::cpu {

ThreadPool::ThreadPool(int helpers) {
  for (int i = 0; i < helpers; ++i) {
    helpers_.emplace_back([this](const std::stop_token& stop) { Help(stop); });
  }
}

void ThreadPool::ForEach(size_t count, const std::function<void(size_t)>& body) {
  if (count <= 1 || helpers_.empty()) {
    for (size_t i = 0; i < count; ++i) body(i);
    return;
  }
  Loop loop{&body, count};
  std::unique_lock lock(mutex_);
  open_.push_back(&loop);
  for (size_t i = 1; i < count && i <= helpers_.size(); ++i) opened_.notify_one();
  while (loop.started < count) RunOne(loop, lock);
  finished_.wait(lock, [&] { return loop.finished == count; });
}

void ThreadPool::Help(const std::stop_token& stop) {
  const core::StandardFloatMode mode;
  std::unique_lock lock(mutex_);
  while (opened_.wait(lock, stop, [this] { return !open_.empty(); })) RunOne(*open_.front(), lock);
}

void ThreadPool::RunOne(Loop& loop, std::unique_lock<std::mutex>& lock) {
  const size_t index = loop.started++;
  if (loop.started == loop.count) std::erase(open_, &loop);
  lock.unlock();
  (*loop.body)(index);
  lock.lock();
  if (++loop.finished == loop.count) finished_.notify_all();
}

void ThreadPool::Share(int64_t count, int64_t cost,
                       const std::function<void(int64_t, int64_t)>& body) {
  if (count == 0) return;
  const int64_t size = core::CeilDiv(count, std::clamp<int64_t>(cost / kShareCost, 1, count));
  ForEach(core::CeilDiv(count, size), [&](size_t part) {
    const int64_t begin = static_cast<int64_t>(part) * size;
    body(begin, std::min(begin + size, count));
  });
}

}  // namespace warpfold::cpu
