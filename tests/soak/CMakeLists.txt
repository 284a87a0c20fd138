add_executable(soak crowds.cc main.cc server_process.cc workload.cc)
warpfold_target(soak)
target_link_libraries(soak PRIVATE warpfold_client absl::strings fmt::fmt)
add_dependencies(soak warpfold-server)

add_test(NAME Soak.Briefly COMMAND soak --seconds 3)
add_test(NAME Soak.Crowds COMMAND soak --crowds 1 --crowd-mib 8 -- --memory-mib 256 --store-mib 256)
