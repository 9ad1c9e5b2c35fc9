fs_library(manual SOURCES completion.c hidden.c manual.c roff.c scripts.c USES fs_base)
