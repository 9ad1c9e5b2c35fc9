fs_library(inspect
	SOURCES
		catch.c catch_cores.c catch_line.c catch_report.c catch_wishes.c dump.c dump_notes_x86_64.c
		inspection.c inspector.c
		locals.c locals_value.c threads.c threads_core.c threads_kernel.c threads_listing.c
		waits.c waits_deadlock.c waits_descriptors.c waits_futex.c waits_processes.c waits_sockets.c
		costs.c ending.c outline.c sample.c sleeper.c snapshot.c subject.c successor.c
		heap/census.c heap/chains.c heap/contents.c heap/heap.c heap/holders.c heap/path.c heap/roots.c heap/spare_memory.c
		heap/threads.c heap/type_filter.c heap/visit.c heap/watch.c
		checkup/checkup.c checkup/host.c checkup/process.c checkup/spool.c
	USES fs_core fs_sample fs_crash fs_host_symbols fs_trace fs_discover fs_launch fs_memory fs_rpc)
