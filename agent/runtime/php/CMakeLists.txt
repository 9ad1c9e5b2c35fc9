target_sources(fs_runtime PRIVATE php.c stack.c)
