fs_library(ingest
	SOURCES crashes.c delivery.c footprints.c lexicon.c regroup.c service.c sizes.c throws.c transit.c
	USES fs_sharing fs_rpc)
