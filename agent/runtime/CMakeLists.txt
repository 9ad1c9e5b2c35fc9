add_subdirectory(dotnet/assembly)
add_subdirectory(dotnet/events)

set(dotnet application.c code_x86_64.c deaths.c dotnet.c exceptions.c images.c jitted.c layout.c naming.c objects.c
	parts.c preserve.c runtime_file.c step.c throws.c)
list(TRANSFORM dotnet PREPEND dotnet/)

fs_library(runtime SOURCES runtimes.c native/cxx.c native/last_words.c native/native.c ${dotnet}
	USES fs_unwind fs_heap fs_dotnet_assembly fs_dotnet_events)
