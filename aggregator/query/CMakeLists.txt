fs_library(query
	SOURCES crashes.c empty.c hosts.c profile.c service.c stacks.c top.c
	USES fs_store fs_signature fs_rpc)
