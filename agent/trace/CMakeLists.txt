fs_library(trace SOURCES client.c hold.c oom.c stops.c tracer.c USES fs_capture)
