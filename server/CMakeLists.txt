add_library(warpfold_engine STATIC
  engine/engine.cc engine/grouped_run.cc engine/inline_job.cc engine/memory.cc
  engine/reduction.cc engine/shape.cc engine/stream_job.cc)
warpfold_target(warpfold_engine)
target_link_libraries(warpfold_engine
  PUBLIC warpfold_core absl::inlined_vector absl::statusor Threads::Threads
  PRIVATE fmt::fmt)

add_library(warpfold_rpc STATIC log.cc rpc/address.cc rpc/codec.cc rpc/server.cc rpc/service.cc)
warpfold_target(warpfold_rpc)
target_compile_definitions(warpfold_rpc PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpfold_rpc
  PUBLIC warpfold_engine
  PRIVATE warpfold_proto warpfold_health_proto gRPC::grpc++_reflection absl::strings fmt::fmt
          spdlog::spdlog)

add_executable(warpfold-server flags.cc lifetime.cc main.cc)
warpfold_target(warpfold-server)
target_compile_definitions(warpfold-server PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpfold-server
  PRIVATE warpfold_rpc warpfold_backends CLI11::CLI11 absl::strings fmt::fmt)
