fs_library(cli_inspect SOURCES interrupt.c local.c relayed.c remote.c USES fs_rpc)
