fs_library(discover SOURCES cgroup.c match.c survey.c workload.c USES fs_runtime fs_proto)
