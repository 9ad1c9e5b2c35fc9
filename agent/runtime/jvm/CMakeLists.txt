target_sources(fs_runtime PRIVATE application.c blobs.c code_x86_64.c deaths.c exceptions.c jvm.c layout.c loops_x86_64.c
	machine.c methods.c objects.c places.c preserve.c reuse.c step.c stream.c threads.c)
