set(shared_sources damage.c driver.c fuzz.c mutate.c)
set(material FUZZ_MATERIAL="${PROJECT_BINARY_DIR}/material")

if(NOT FLEETSTACK_FUZZ)
	# Never built here. It gives clang-tidy the commands.
	file(GLOB sources CONFIGURE_DEPENDS *.c)
	add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
	target_link_libraries(fuzz_sources PRIVATE fs_settings)
	target_compile_definitions(fuzz_sources PRIVATE ${material})

	add_test(NAME fuzz COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run --short --build ${PROJECT_BINARY_DIR}/fuzz-short)
	set_tests_properties(fuzz PROPERTIES LABELS slow TIMEOUT 3600 COST 500)
	return()
endif()

add_library(fuzz_shared OBJECT ${shared_sources})
target_link_libraries(fuzz_shared PUBLIC fs_base)
target_compile_definitions(fuzz_shared PRIVATE ${material})
add_custom_target(fuzzers)

# WRAP names the functions of the product's that the target stands in front of.
function(fs_fuzzer name)
	cmake_parse_arguments(arg "" "" "SOURCES;USES;WRAP" ${ARGN})
	list(TRANSFORM arg_WRAP PREPEND LINKER:--wrap=)
	add_executable(fuzz-${name} ${name}.c ${arg_SOURCES})
	target_link_libraries(fuzz-${name} PRIVATE fuzz_shared ${arg_USES})
	target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer -fuse-ld=lld ${arg_WRAP})
	set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
	add_dependencies(fuzzers fuzz-${name})
endfunction()

fs_fuzzer(wire USES fs_ingest fs_query fs_alert fs_render fs_uplink)
fs_fuzzer(spool USES fs_filing fs_store fs_symbols WRAP fs_uplink_submit fs_uplink_count_dropped)
fs_fuzzer(elf USES fs_crash WRAP fs_open_regular fs_read_at)
fs_fuzzer(unwind USES fs_unwind)
fs_fuzzer(runtime SOURCES scenes.c USES fs_crash WRAP fs_remains_memory fs_walk)
# No program of the product links both of the functions that have this name.
target_compile_definitions(fs_alert PRIVATE fs_target_load=fs_alert_target_load)
fs_fuzzer(config SOURCES config_aggregator.c ${PROJECT_SOURCE_DIR}/agent/settings.c ${PROJECT_SOURCE_DIR}/aggregator/settings.c
	${PROJECT_SOURCE_DIR}/aggregator/quotas.c ${PROJECT_SOURCE_DIR}/aggregator/databases.c
	USES fs_core fs_memory fs_host_symbols fs_alert fs_access fs_upkeep fs_monitor WRAP fs_file_read_text)
