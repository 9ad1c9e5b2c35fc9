fs_library(watch
	SOURCES budget.c chains.c counting.c crashes.c exceptions.c listening.c listing.c oom.c polling.c
		processes.c sampling.c selection.c sizes.c status.c taps.c watch.c windows.c
	USES fs_sample fs_host_symbols fs_trace fs_core fs_launch fs_memory fs_budget)
