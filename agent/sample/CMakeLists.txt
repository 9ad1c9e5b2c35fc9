fs_library(sample SOURCES record.c rings.c tap.c USES fs_runtime)
