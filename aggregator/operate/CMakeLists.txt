fs_library(operate SOURCES gauges.c silence.c USES fs_alert fs_query)
