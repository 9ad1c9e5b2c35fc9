target_sources(fs_runtime PRIVATE application.c deaths.c exceptions.c functions.c heap.c names.c node.c runtime_file.c
	step.c)
target_link_libraries(fs_runtime PRIVATE PkgConfig::jansson)
