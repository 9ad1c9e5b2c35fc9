fs_library(budget SOURCES governor.c usage.c USES fs_base)
