# The benchmarks' own programs.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/targets)
add_subdirectory(load)
add_subdirectory(swarm)
