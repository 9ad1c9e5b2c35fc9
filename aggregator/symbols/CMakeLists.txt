fs_library(symbols SOURCES crash.c library.c namer.c USES fs_elf fs_signature)
