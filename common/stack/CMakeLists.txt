fs_library(stack SOURCES abridge.c fold.c frame.c stack.c USES fs_base)
