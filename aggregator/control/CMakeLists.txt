fs_library(control SOURCES service.c USES fs_alert fs_rpc)
