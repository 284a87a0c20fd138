// Spreads large tasks over the workers, in slices, so that several threads read a file at once.

#ifndef WARPFOLD_SERVER_ENGINE_SWEEP_H_
#define WARPFOLD_SERVER_ENGINE_SWEEP_H_

#include "server/engine/engine.h"

namespace warpfold::engine {

// Runs the work's tasks on the workers that take slow work, and ends it as Engine::Submit()
// promises. It asks whether the work is abandoned before each slice, from several threads at once.
void Sweep(Engine& engine, Work& work);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SWEEP_H_
