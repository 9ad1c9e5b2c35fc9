fs_library(render
	SOURCES alerts.c crash.c crashes.c exceptions.c fleet_threads.c frames.c groups.c history.c hit.c hosts.c
		memory.c occurrence.c output.c page.c processes.c profile.c sample.c sizes.c snapshot.c table.c traces.c
		victim.c
	USES fs_proto)
