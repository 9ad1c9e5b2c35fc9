foreach(width 32 64)
	set(table ${PROJECT_BINARY_DIR}/generated/system_calls_${width}.inc)
	set(script ${CMAKE_CURRENT_SOURCE_DIR}/system_call_names.cmake)
	add_custom_command(OUTPUT ${table} DEPENDS ${script}
		COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} -DHEADER=asm/unistd_${width}.h -DOUTPUT=${table}
			-P ${script})
	list(APPEND system_call_tables ${table})
endforeach()

fs_library(target
	SOURCES core.c core_bytes.c core_files.c core_notes.c core_notes_x86_64.c live_space.c module.c
		own_file.c ration.c registers_x86_64.c
		system_call_names_x86_64.c target.c vdso.c ${system_call_tables}
	USES fs_elf)
