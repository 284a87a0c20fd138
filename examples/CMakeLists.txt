add_executable(quickstart quickstart.cc)
warpfold_target(quickstart)
target_link_libraries(quickstart PRIVATE warpfold::client)
