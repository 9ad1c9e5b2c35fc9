fs_library(agent_relay SOURCES cores.c families.c inspectors.c job.c link.c outbox.c roster.c
	USES fs_discover fs_redact fs_rpc)
