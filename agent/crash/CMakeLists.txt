fs_library(crash SOURCES remains.c report.c thread.c USES fs_runtime fs_trace fs_proto)
