fs_library(core
	SOURCES budget.c chain.c command.c core_file.c handler.c installation.c pattern.c record.c
	USES fs_filing fs_manual)
