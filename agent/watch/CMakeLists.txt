fs_library(watch
	SOURCES crashes.c processes.c sampling.c selection.c status.c taps.c watch.c
	USES fs_sample fs_crash fs_discover fs_launch fs_uplink)
