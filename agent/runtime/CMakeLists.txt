add_subdirectory(dotnet/assembly)

fs_library(runtime SOURCES runtimes.c native/cxx.c native/last_words.c native/native.c USES fs_unwind)
