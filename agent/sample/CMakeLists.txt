fs_library(sample SOURCES record.c rings.c stack_use.c tap.c USES fs_runtime)
