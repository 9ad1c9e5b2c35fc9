fs_library(inspect
	SOURCES
		inspection.c inspector.c
		sleeper.c snapshot.c subject.c
	USES fs_crash fs_trace fs_discover fs_rpc)
