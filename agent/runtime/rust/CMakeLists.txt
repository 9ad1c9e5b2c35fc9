target_sources(fs_runtime PRIVATE deaths.c panic.c program.c rust.c)
target_link_libraries(fs_runtime PRIVATE PkgConfig::libutf8proc)
