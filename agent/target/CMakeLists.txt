fs_library(target SOURCES module.c registers_x86_64.c target.c vdso.c USES fs_elf)
