fs_library(trace
	SOURCES
		access.c client.c hold.c oom.c proof.c requests.c round.c service.c stops.c tracer.c visit.c
	USES fs_capture)
