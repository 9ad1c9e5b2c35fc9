fs_library(dotnet_events
	SOURCES balance.c dial.c helper.c listener.c nettrace.c rethrows.c session.c subject.c summary.c wording.c
	USES fs_dotnet_assembly fs_stack)
