fs_library(render
	SOURCES alerts.c awaits.c checkup.c crash.c crashes.c exceptions.c fleet_threads.c frames.c groups.c heap.c heap_census.c
		heap_contents.c heap_roots.c history.c hit.c hosts.c memory.c names.c occurrence.c output.c page.c processes.c profile.c
		sample.c sizes.c snapshot.c table.c traces.c victim.c
		deaths.c markdown.c
	USES fs_proto)
