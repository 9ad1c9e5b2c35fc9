fs_library(commands
	SOURCES alerts.c canvass.c catch.c commands.c compare.c completion.c crashes.c doctor.c doctor_server.c
		exceptions.c export.c fleet_catch.c fleet_threads.c follow.c heap.c hosts.c invocation.c login.c
		manual.c memory.c overview.c process.c profiles.c ps.c range.c sample.c sides.c suggest.c symbols.c
		threads.c token.c triage.c watch.c whole_profile.c
	USES fs_manual fs_cli_inspect fs_export fs_elf fs_render)
