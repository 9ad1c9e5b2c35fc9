fs_library(cli_inspect SOURCES addresses.c interrupt.c local.c relayed.c remote.c USES fs_rpc)
