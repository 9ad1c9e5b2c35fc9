fs_library(commands
	SOURCES alerts.c commands.c crashes.c exceptions.c hosts.c invocation.c profiles.c triage.c
	USES fs_render fs_rpc)
