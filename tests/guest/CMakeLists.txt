# Further arguments are for pytest. They take long, so they start early.
function(fs_guest_test name)
	add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${ARGN})
	set_tests_properties(${name} PROPERTIES
		ENVIRONMENT "FLEETSTACK_BIN=${PROJECT_BINARY_DIR}/bin;FLEETSTACK_TARGETS=${PROJECT_BINARY_DIR}/targets;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/system"
		LABELS slow TIMEOUT 1200 COST 900)
endfunction()

# One boot serves every file but those of .NET and of the packages.
fs_guest_test(guest ${CMAKE_CURRENT_SOURCE_DIR} --ignore=${CMAKE_CURRENT_SOURCE_DIR}/test_packages.py)
fs_guest_test(guest.packages ${CMAKE_CURRENT_SOURCE_DIR}/test_packages.py)
