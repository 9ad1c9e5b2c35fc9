fs_library(discover SOURCES cgroup.c container.c environment.c match.c placement.c survey.c workload.c
	USES fs_runtime fs_proto)
