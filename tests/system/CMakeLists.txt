# Debian's, which is the one that python3-pytest serves.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)

# Further arguments are for pytest.
function(fs_system_test name file bin label)
	add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -X pycache_prefix=${PROJECT_BINARY_DIR}/pycache
		-m pytest -q -rs -p no:cacheprovider ${file} ${ARGN})
	set_tests_properties(${name} PROPERTIES
		ENVIRONMENT "FLEETSTACK_BIN=${bin};FLEETSTACK_TARGETS=${PROJECT_BINARY_DIR}/targets"
		LABELS "${label}" TIMEOUT 900 RESOURCE_LOCK ${file})
endfunction()

set(longer "tls|tokens|transport|dotnet_.*|runtime_(go.*|jvm.*|node.*|php|python|rust)|host_symbols|symbols_intake|catch_pause")
string(APPEND longer "|export|local_users|flame|overview|profiles|walkthroughs|backup|retention|versions")
string(APPEND longer "|deploy|labels|privacy|quotas_.*|budget|monitoring|silence")
string(APPEND longer "|failover|supervisor|delivery|unwinding")
string(APPEND longer "|faults.*|overload")
# Under the sanitizers, other versions of a runtime and thousands of samples would find nothing more.
set(repeats "net8,3.10,3.12,debian,17,*_known_split*,*_ansible_role_*,*_no_argument_leaves,cgroupfs")
# These judge results and pauses, on code that other files run under the sanitizers. CI has no time for them twice.
set(on_request "catch_pause|cli|corpus|dotnet_places|sampling|unharmed")

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
	string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name ${file})
	if(name STREQUAL "quickstart")
		fs_system_test(system.${name} ${file} ${PROJECT_BINARY_DIR}/bin slow)
		set_tests_properties(system.${name} PROPERTIES RUN_SERIAL ON)
		continue()
	endif()
	if(name MATCHES "^cluster_") # each starts databases, which take too long to be started twice
		fs_system_test(system.${name} ${file} ${PROJECT_BINARY_DIR}/bin slow)
		set_tests_properties(system.${name} PROPERTIES COST 700)
		continue()
	endif()
	if(name STREQUAL "installation") # it makes a build of its own
		fs_system_test(system.${name} ${file} ${PROJECT_BINARY_DIR}/bin slow)
		set_tests_properties(system.${name} PROPERTIES COST 800)
		continue()
	endif()
	set(label "")
	if(name MATCHES "^(${longer})$")
		set(label slow)
	endif()
	fs_system_test(system.${name} ${file} ${PROJECT_BINARY_DIR}/bin "${label}")
	if(FLEETSTACK_SANITIZED_BUILD)
		set(label slow)
		if(name MATCHES "^(${on_request})$")
			set(label on_request)
		endif()
		fs_system_test(sanitized.${name} ${file} ${FLEETSTACK_SANITIZED_BUILD}/bin ${label} --without=${repeats})
	endif()
endforeach()
