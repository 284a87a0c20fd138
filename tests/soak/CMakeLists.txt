add_executable(soak main.cc server_process.cc workload.cc)
warpfold_target(soak)
target_link_libraries(soak PRIVATE warpfold_client absl::strings fmt::fmt)
add_dependencies(soak warpfold-server)

add_test(NAME Soak.Briefly COMMAND soak --seconds 3)
