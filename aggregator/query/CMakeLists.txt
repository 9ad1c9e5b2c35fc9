fs_library(query
	SOURCES alerts.c crash.c crashes.c empty.c exceptions.c hosts.c profile.c service.c stacks.c top.c
	USES fs_store fs_signature fs_rpc)
