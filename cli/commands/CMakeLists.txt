fs_library(commands
	SOURCES alerts.c canvass.c catch.c commands.c compare.c crashes.c doctor.c doctor_server.c exceptions.c
		fleet_catch.c fleet_threads.c heap.c hosts.c invocation.c memory.c process.c profiles.c ps.c sample.c
		sides.c symbols.c threads.c triage.c
		doctor.c doctor_server.c		overview.c export.c follow.c whole_profile.c watch.c
		completion.c login.c manual.c range.c suggest.c
	USES fs_manual fs_cli_inspect fs_export fs_elf fs_render)
