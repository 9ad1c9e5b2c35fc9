fs_library(capture
	SOURCES keeping.c kernel_log.c last_words.c probe.c queue.c sections.c signals.c stacks.c standard_error.c
		system_call_x86_64.c writer.c
	USES fs_discover)
