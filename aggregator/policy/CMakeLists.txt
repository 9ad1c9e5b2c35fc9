fs_library(policy SOURCES alerts.c reports.c retention.c roll.c routing.c standing.c USES fs_proto)
