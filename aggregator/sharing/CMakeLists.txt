fs_library(sharing SOURCES filing.c import.c journal.c keys.c locks.c mirror.c USES fs_store fs_symbols)
