fs_library(crash
	SOURCES core_remains.c remains.c report.c signal_frame_x86_64.c stderr_lines.c thread.c verdict.c
	USES fs_capture)
