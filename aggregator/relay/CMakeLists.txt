fs_library(relay SOURCES agents.c audit.c census.c service.c sessions.c start.c USES fs_query fs_rpc)
