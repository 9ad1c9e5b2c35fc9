add_executable(swarm agents.c batches.c main.c)
target_link_libraries(swarm PRIVATE fs_load fs_curve)
