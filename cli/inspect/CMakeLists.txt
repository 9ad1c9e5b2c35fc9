fs_library(cli_inspect SOURCES interrupt.c local.c USES fs_rpc)
