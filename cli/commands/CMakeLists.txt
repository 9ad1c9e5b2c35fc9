fs_library(commands
	SOURCES alerts.c canvass.c catch.c commands.c crashes.c exceptions.c fleet_catch.c fleet_threads.c heap.c
		hosts.c invocation.c memory.c process.c profiles.c ps.c sample.c threads.c triage.c
		doctor.c doctor_server.c		export.c follow.c whole_profile.c
	USES fs_cli_inspect fs_export fs_render)
