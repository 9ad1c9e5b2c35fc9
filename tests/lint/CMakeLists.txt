foreach(check format shell python javascript tidy)
	add_test(NAME lint.${check}
		COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${check} ${PROJECT_BINARY_DIR} ${FLEETSTACK_SANITIZED_BUILD})
endforeach()
# It takes longest, so it starts first.
set_tests_properties(lint.tidy PROPERTIES LABELS slow TIMEOUT 2400 COST 1000)
