# The benchmarks' own programs.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/targets)
add_subdirectory(load)
add_subdirectory(swarm)

# giant.py links it. It stands here so that the warnings and the lint see it.
add_library(giant_driver OBJECT giant.c)
target_link_libraries(giant_driver PRIVATE fs_warnings)
