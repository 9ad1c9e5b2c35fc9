# tests/run makes two builds. The sanitized one holds the unit tests and a second set of programs. The ordinary one
# holds the programs to watch and lists every test, so that one run of CTest covers both.
set(FLEETSTACK_SANITIZED_BUILD "" CACHE PATH "A build of this source with FLEETSTACK_SANITIZE and FLEETSTACK_TESTS")

add_subdirectory(unit)
if(NOT FLEETSTACK_SANITIZE)
	enable_language(CXX)
	add_subdirectory(targets)
	add_subdirectory(bench)
	add_subdirectory(system)
	add_subdirectory(guest)
	add_subdirectory(fuzz)
	add_subdirectory(lint)
endif()
