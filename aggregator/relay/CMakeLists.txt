fs_library(relay
	SOURCES agents.c audit.c branch.c census.c home.c mail.c questions.c service.c sessions.c start.c
	USES fs_query fs_rpc)
