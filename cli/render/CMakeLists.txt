fs_library(render
	SOURCES alerts.c awaits.c breakdown.c checkup.c cores.c crash.c crashes.c deaths.c diff.c exceptions.c
		fleet_threads.c frames.c groups.c heap.c heap_census.c heap_contents.c heap_roots.c hints.c
		history.c hit.c hosts.c markdown.c memory.c names.c occurrence.c outliers.c output.c overview.c
		overview_items.c page.c processes.c profile.c progress.c releases.c sample.c sizes.c snapshot.c
		symbols.c table.c tokens.c traces.c victim.c
	USES fs_proto)
