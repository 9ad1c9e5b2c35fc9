target_sources(fs_runtime PRIVATE code.c deaths.c layout.c lines.c objects.c python.c stack.c)
target_link_libraries(fs_runtime PRIVATE PkgConfig::libutf8proc)
