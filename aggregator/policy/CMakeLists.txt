fs_library(policy SOURCES alerts.c reports.c routing.c standing.c USES fs_proto)
