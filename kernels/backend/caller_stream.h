// What the library needs from a back end: the use of a stream that its caller owns.

#ifndef WARPFOLD_KERNELS_BACKEND_CALLER_STREAM_H_
#define WARPFOLD_KERNELS_BACKEND_CALLER_STREAM_H_

#include "kernels/backend/backend.h"

namespace warpfold::core {

// As a heap it is the stream's pool: a buffer may be destroyed as soon as its work is queued. Not
// thread-safe.
class CallerStream : public Heap {
 public:
  // While it lives, the stream's device is this thread's current one. Every other use needs one.
  class Scope {
   public:
    explicit Scope(CallerStream& stream) : stream_(stream), before_(stream.Enter()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { stream_.Leave(before_); }

   private:
    CallerStream& stream_;
    int before_;
  };

  virtual Worker& worker() = 0;

  // For buffers that outlive the stream. They need no scope to be destroyed.
  virtual Heap& lasting() = 0;

  // Whether its work is being recorded in a graph, so that it cannot be waited for.
  virtual bool Capturing() const { return false; }

  // Null if the device can use memory at this address. Otherwise where that is, as in "in host
  // memory".
  virtual const char* Unreachable(const void* /*address*/) const { return nullptr; }

 private:
  virtual int Enter() { return 0; }
  virtual void Leave(int /*before*/) {}
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_CALLER_STREAM_H_
