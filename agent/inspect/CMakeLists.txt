fs_library(inspect
	SOURCES
		inspection.c inspector.c
		locals.c locals_value.c threads.c threads_core.c threads_listing.c
		waits.c waits_deadlock.c waits_descriptors.c waits_futex.c waits_processes.c waits_sockets.c
		costs.c outline.c sample.c sleeper.c snapshot.c subject.c successor.c
	USES fs_crash fs_trace fs_discover fs_rpc)
