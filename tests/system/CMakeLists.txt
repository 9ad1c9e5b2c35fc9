# Debian's, which is the one that python3-pytest serves.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)

function(fs_system_test name file bin label)
	add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${file})
	set_tests_properties(${name} PROPERTIES
		ENVIRONMENT "FLEETSTACK_BIN=${bin};FLEETSTACK_TARGETS=${PROJECT_BINARY_DIR}/targets"
		LABELS "${label}" TIMEOUT 600)
endfunction()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
	string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name ${file})
	if(name STREQUAL "quickstart")
		fs_system_test(system.${name} ${file} ${PROJECT_BINARY_DIR}/bin slow)
		continue()
	endif()
	set(label "")
	if(name MATCHES "^dotnet_(crashes|exceptions|places|stacks)$")
		set(label slow)
	endif()
	fs_system_test(system.${name} ${file} ${PROJECT_BINARY_DIR}/bin "${label}")
	if(FLEETSTACK_SANITIZED_BUILD)
		fs_system_test(sanitized.${name} ${file} ${FLEETSTACK_SANITIZED_BUILD}/bin slow)
	endif()
endforeach()
