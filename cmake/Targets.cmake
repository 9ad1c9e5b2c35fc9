# How every library and program of the project is compiled.
include(GNUInstallDirs)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(fs_warnings INTERFACE)
target_compile_definitions(fs_warnings INTERFACE _GNU_SOURCE)
target_compile_options(fs_warnings INTERFACE
	-Wall -Wextra -Wshadow -Wformat=2 -Wvla $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
	$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>
	$<$<BOOL:${FLEETSTACK_WERROR}>:-Werror>)

add_library(fs_settings INTERFACE)
target_link_libraries(fs_settings INTERFACE fs_warnings)
target_include_directories(fs_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(fs_settings SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(fs_settings INTERFACE FS_VERSION="${PROJECT_VERSION}")
target_compile_options(fs_settings INTERFACE
	-Wmissing-prototypes -fstack-protector-strong -fstack-clash-protection)
target_link_options(fs_settings INTERFACE LINKER:--as-needed)

if(FLEETSTACK_SANITIZE)
	set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
	target_compile_options(fs_settings INTERFACE ${sanitizers} -O1 -fno-omit-frame-pointer)
	target_link_options(fs_settings INTERFACE ${sanitizers})
elseif(FLEETSTACK_FUZZ)
	set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
	target_compile_options(fs_settings INTERFACE ${sanitizers} -gline-tables-only -fno-omit-frame-pointer)
	target_link_options(fs_settings INTERFACE ${sanitizers})
	target_compile_definitions(fs_settings INTERFACE __SANITIZE_ADDRESS__) # as GCC does
else()
	target_compile_definitions(fs_settings INTERFACE $<$<NOT:$<CONFIG:Debug>>:_FORTIFY_SOURCE=2>)
endif()

# The sanitizers' reports need only lines, and the rest takes a third of the compiler's time.
set(debug_level $<$<BOOL:${FLEETSTACK_SANITIZE}>:-g1>)

# One folder's library, fs_NAME. USES lists all that its code may call.
function(fs_library name)
	cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
	add_library(fs_${name} STATIC ${arg_SOURCES})
	target_link_libraries(fs_${name} PUBLIC fs_settings ${arg_USES})
	target_compile_options(fs_${name} PRIVATE ${debug_level})
endfunction()

set(share ${PROJECT_BINARY_DIR}/share)
set(share_folders ${share}/man/man1 ${share}/man/man8 ${share}/bash-completion/completions ${share}/zsh/site-functions)
install(DIRECTORY ${share}/man/ TYPE MAN)
install(DIRECTORY ${share}/bash-completion ${share}/doc ${share}/zsh TYPE DATA)

function(fs_program name)
	cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
	add_executable(${name} ${arg_SOURCES})
	target_link_libraries(${name} PRIVATE fs_settings ${arg_USES})
	target_link_options(${name} PRIVATE LINKER:-z,relro,-z,now)
	set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
	install(TARGETS ${name})
	# It writes its own man pages, completion scripts and example config. man finds the pages beside bin/.
	add_custom_command(TARGET ${name} POST_BUILD
		COMMAND ${CMAKE_COMMAND} -E make_directory ${share_folders} ${share}/doc/${name}/examples
		COMMAND ${name} __manual ${share} VERBATIM)
endfunction()
