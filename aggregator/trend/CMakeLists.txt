fs_library(trend SOURCES trend.c USES fs_proto)
