target_sources(fs_runtime PRIVATE binary.c frames.c weave.c)
