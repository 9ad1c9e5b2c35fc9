fs_library(supervisor SOURCES supervisor.c USES fs_base)
