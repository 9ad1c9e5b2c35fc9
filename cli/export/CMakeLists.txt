# The files of the flame graph's page become NUL-terminated arrays.
set(arrays "")
foreach(kind css html js)
	set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/flame.${kind})
	file(READ page/flame.${kind} digits HEX)
	string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
	string(APPEND arrays "const unsigned char fs_flame_page_${kind}[] = { ${bytes} 0 };\n")
endforeach()
file(GENERATE OUTPUT flame_page.c CONTENT "${arrays}")

fs_library(export
	SOURCES ${CMAKE_CURRENT_BINARY_DIR}/flame_page.c flame.c flame_html.c flame_svg.c folded.c path_order.c paths.c pprof.c
	USES fs_render PkgConfig::libdeflate m)
