target_sources(fs_runtime PRIVATE binary.c build_info.c code_x86_64.c go.c pclntab.c program.c step.c)
