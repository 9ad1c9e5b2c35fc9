fs_library(render
	SOURCES alerts.c crash.c crashes.c exceptions.c frames.c history.c hosts.c occurrence.c page.c profile.c
		table.c
	USES fs_proto)
