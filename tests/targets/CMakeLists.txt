# Programs to watch. They are built as a distribution would build them: optimised, without frame pointers or
# sanitizers, whatever the build type.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "")
set(CMAKE_C_FLAGS_DEBUG "")
set(CMAKE_C_FLAGS_RELEASE "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/targets)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/targets)

function(fs_target name source)
	cmake_parse_arguments(arg "MODULE" "" "COMPILE;LINK" ${ARGN})
	if(arg_MODULE)
		add_library(${name} MODULE ${source})
	else()
		add_executable(${name} ${source})
	endif()
	target_link_libraries(${name} PRIVATE fs_warnings Threads::Threads)
	target_compile_options(${name} PRIVATE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls ${arg_COMPILE})
	target_link_options(${name} PRIVATE LINKER:--build-id=sha1 ${arg_LINK})
endfunction()

foreach(program burner crasher)
	fs_target(${program} ${program}.c)
	fs_target(${program}-nopie ${program}.c COMPILE -fno-pie LINK -no-pie)
	fs_target(${program}-lld ${program}.c LINK -fuse-ld=lld)
	fs_target(${program}-lld-nopie ${program}.c COMPILE -fno-pie LINK -fuse-ld=lld -no-pie)
	fs_target(${program}-static ${program}.c COMPILE -DSTATIC LINK -static)
endforeach()
# Other builds of the same source, at other addresses.
fs_target(burner-renamed burner.c COMPILE -Dburn_half=other_half -falign-functions=256)
fs_target(crasher-unoptimised crasher.c COMPILE -O0)

fs_target(listener listener.c)
fs_target(shop shop.cpp)
fs_target(plugin-first plugin.c MODULE COMPILE -DWORK=first_plugin_work)
fs_target(plugin-second plugin.c MODULE COMPILE -DWORK=second_plugin_work)
fs_target(faulty-module ${PROJECT_SOURCE_DIR}/deploy/demo/faulty_module.c MODULE)

fs_target(narrow narrow.c COMPILE -m32 LINK -m32)
fs_target(narrow-nopie narrow.c COMPILE -m32 -fno-pie LINK -m32 -no-pie)
fs_target(narrow-lld narrow.c COMPILE -m32 LINK -m32 -fuse-ld=lld)
fs_target(narrow-static narrow.c COMPILE -m32 LINK -m32 -static)

# The tests build these two in ways of their own. Here the compiler's warnings and the linter see them.
fs_target(inliner inliner.cpp)
fs_target(jumper jumper.c)
fs_target(recurser recurser.c)
fs_target(recurser-g recurser.c COMPILE -g)
