fs_library(target
	SOURCES core.c core_bytes.c core_files.c core_notes.c core_notes_x86_64.c module.c registers_x86_64.c target.c
		vdso.c
	USES fs_elf)
