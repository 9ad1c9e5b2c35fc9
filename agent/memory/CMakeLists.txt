fs_library(memory SOURCES export.c footprints.c gauge.c limits.c USES fs_discover)
