fs_library(inspect SOURCES inspection.c USES fs_crash fs_trace fs_discover fs_rpc)
