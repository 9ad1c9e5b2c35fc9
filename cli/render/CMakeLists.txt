fs_library(render
	SOURCES crash.c frames.c hosts.c page.c profile.c table.c
	USES fs_proto)
