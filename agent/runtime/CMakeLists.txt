fs_library(runtime SOURCES runtimes.c native/native.c USES fs_unwind)
