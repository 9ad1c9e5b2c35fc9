fs_library(stack SOURCES abridge.c fold.c frame.c pattern.c rust_machinery.c stack.c USES fs_base)
