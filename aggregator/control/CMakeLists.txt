fs_library(control SOURCES hosts.c service.c USES fs_alert fs_rpc)
