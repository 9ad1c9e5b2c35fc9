fs_library(uplink SOURCES known_stacks.c profiles.c sender.c spool.c spool_file.c uplink.c USES fs_rpc)
