fs_library(stack SOURCES fold.c frame.c stack.c USES fs_base)
