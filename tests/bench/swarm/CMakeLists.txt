pkg_check_modules(libssl REQUIRED IMPORTED_TARGET libssl libcrypto)
add_executable(swarm agents.c batches.c link.c main.c)
target_link_libraries(swarm PRIVATE fs_load PkgConfig::libssl)
