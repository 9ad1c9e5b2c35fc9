fs_library(commands SOURCES commands.c crashes.c hosts.c invocation.c profiles.c USES fs_render fs_rpc)
