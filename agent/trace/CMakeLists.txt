fs_library(trace SOURCES capture_writer.c client.c hold.c stops.c tracer.c watchdog.c USES fs_base)
