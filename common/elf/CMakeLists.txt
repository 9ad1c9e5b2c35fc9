fs_library(elf
	SOURCES debug_file.c demangle.c file.c plt_x86_64.c symbols.c
	USES fs_base PkgConfig::libelf PkgConfig::zlib ${iberty_LIBRARY})
