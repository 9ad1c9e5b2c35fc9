fs_library(launch SOURCES command.c witness.c USES fs_base)
