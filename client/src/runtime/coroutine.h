// Each call is written once, as a coroutine that waits for a gRPC completion queue. A blocking call
// drains a queue of its own on the caller's thread; asynchronous calls share a queue and a thread.
// Only the thread that drains a queue runs its coroutines, so they need no locks.

#ifndef WARPFOLD_CLIENT_SRC_TASK_H_
#define WARPFOLD_CLIENT_SRC_TASK_H_

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace warpfold::internal {

// NOLINTBEGIN(readability-identifier-naming): the language fixes these names.

// A coroutine that returns a T. It starts when it is awaited, or at Start().
template <typename T>
class [[nodiscard]] Coroutine {
 public:
  struct promise_type {
    struct ResumeAwaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().awaiter;
      }
    };

    Coroutine get_return_object() { return Coroutine(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeAwaiter final_suspend() noexcept { return {}; }
    void return_value(T result) { value.emplace(std::move(result)); }
    void unhandled_exception() { std::terminate(); }

    std::optional<T> value;
    std::coroutine_handle<> awaiter = std::noop_coroutine();
    bool started = false;
  };

  Coroutine(Coroutine&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Coroutine() {
    if (handle_) handle_.destroy();
  }

  // Runs it until it first waits. It must then end before it is destroyed: await it, or Take() its
  // result once it is done().
  void Start() {
    handle_.promise().started = true;
    handle_.resume();
  }
  bool done() const { return handle_.done(); }
  T Take() { return *std::move(handle_.promise().value); }  // NOLINT(*-unchecked-optional-access)

  bool await_ready() const { return done(); }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> awaiter) {
    handle_.promise().awaiter = awaiter;
    if (handle_.promise().started) return std::noop_coroutine();
    return handle_;
  }
  T await_resume() { return Take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Coroutine(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// The tag of one operation on a completion queue. Awaiting it gives the operation's `ok`. It must
// be awaited before any other, and may then be used again.
class Event {
 public:
  struct Awaiter : std::suspend_always {
    void await_suspend(std::coroutine_handle<> waiter) const { event->waiter_ = waiter; }
    bool await_resume() const { return event->ok_; }
    Event* event;
  };

  Awaiter operator co_await() { return {{}, this}; }

  // Names the coroutine to resume, for one that cannot use co_await.
  void set_waiter(std::coroutine_handle<> waiter) { waiter_ = waiter; }

  void Complete(bool ok) {
    ok_ = ok;
    waiter_.resume();
  }

 private:
  std::coroutine_handle<> waiter_;
  bool ok_ = false;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_TASK_H_
