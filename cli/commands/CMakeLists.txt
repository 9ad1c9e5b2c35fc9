fs_library(commands
	SOURCES alerts.c catch.c commands.c crashes.c exceptions.c hosts.c invocation.c process.c profiles.c sample.c
		threads.c triage.c
	USES fs_cli_inspect fs_render)
