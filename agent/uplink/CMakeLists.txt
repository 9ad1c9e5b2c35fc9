fs_library(uplink SOURCES courier.c dictionary.c known_stacks.c loss_note.c numbering.c origin.c profiles.c recent.c
	sender.c spool.c spool_file.c throws.c uplink.c
	USES fs_redact fs_rpc)
