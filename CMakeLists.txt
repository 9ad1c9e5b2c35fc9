cmake_minimum_required(VERSION 3.22)
project(fleetstack VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
	message(FATAL_ERROR "fleetstack builds and runs on Linux x86-64 only.")
endif()

option(FLEETSTACK_TESTS "Build the tests and the programs that they watch" OFF)
option(FLEETSTACK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FLEETSTACK_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(common/base)
add_subdirectory(common/manual)
add_subdirectory(common/supervisor)
add_subdirectory(common/monitor)
add_subdirectory(common/stack)
add_subdirectory(common/elf)
add_subdirectory(proto)
add_subdirectory(agent)
add_subdirectory(aggregator)
add_subdirectory(cli)
add_subdirectory(deploy)

if(FLEETSTACK_TESTS)
	enable_testing()
	add_subdirectory(tests)
endif()
