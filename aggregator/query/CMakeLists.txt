fs_library(query
	SOURCES about.c alerts.c crash.c crashes.c empty.c exceptions.c hosts.c memory.c profile.c service.c sieve.c
		stacks.c top.c victim.c
		all_stacks.c
	USES fs_store fs_signature fs_trend fs_rpc)
