add_subdirectory(dotnet/assembly)
add_subdirectory(dotnet/dac)
add_subdirectory(dotnet/events)

set(dotnet application.c code_x86_64.c deaths.c dotnet.c exceptions.c images.c jitted.c layout.c naming.c objects.c
	parts.c preserve.c runtime_file.c step.c throws.c
	heap/awaits.c heap/fields.c heap/holding.c heap/library.c heap/reader.c heap/roots.c heap/shapes.c
	heap/type_names.c heap/values.c heap/variables.c heap/walk.c)
list(TRANSFORM dotnet PREPEND dotnet/)

set(malloc arenas.c caches.c discovery.c explain.c images.c malloc.c others.c pages.c rehearsal.c roots.c scan.c search.c
	show.c spans.c survey.c threads.c types.c walk.c)
list(TRANSFORM malloc PREPEND native/malloc/)

fs_library(runtime SOURCES runtimes.c native/cxx.c native/last_words.c native/native.c ${malloc} ${dotnet}
	USES fs_unwind fs_heap fs_dotnet_assembly fs_dotnet_dac fs_dotnet_events)
add_subdirectory(go)
add_subdirectory(jvm)
add_subdirectory(node)
add_subdirectory(perfmap)
add_subdirectory(interpreter)
add_subdirectory(php)
add_subdirectory(python)
add_subdirectory(rust)
