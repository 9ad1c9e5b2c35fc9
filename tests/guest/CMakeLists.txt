# One boot serves every file but that of .NET. It takes long, so it starts early.
add_test(NAME guest COMMAND ${SYSTEM_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(guest PROPERTIES
	ENVIRONMENT "FLEETSTACK_BIN=${PROJECT_BINARY_DIR}/bin;FLEETSTACK_TARGETS=${PROJECT_BINARY_DIR}/targets;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/system"
	LABELS slow TIMEOUT 1200 COST 900)
