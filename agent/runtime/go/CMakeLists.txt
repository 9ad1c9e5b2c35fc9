target_sources(fs_runtime PRIVATE binary.c build_info.c code_x86_64.c deaths.c go.c messages.c pclntab.c
	preserve.c program.c step.c)
