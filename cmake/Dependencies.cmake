# deploy/packages.sh names the Debian package of each.
set(missing_hint "On Debian 12, deploy/quickstart installs everything that the build needs.")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

foreach(module inih jansson libcrypto libcurl libdeflate libdw libelf libprotobuf-c libseccomp libunwind-generic
	liblzma libmicrohttpd libpcre2-8 libpq libutf8proc libxxhash libzstd sqlite3 zlib)
	pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
	if(NOT ${module}_FOUND)
		message(FATAL_ERROR "The development files of ${module} are missing. ${missing_hint}")
	endif()
endforeach()

# These ship no pkg-config file.
foreach(library iberty mbedcrypto mbedtls mbedx509 nng)
	find_library(${library}_LIBRARY ${library})
	if(NOT ${library}_LIBRARY)
		message(FATAL_ERROR "The development files of lib${library} are missing. ${missing_hint}")
	endif()
endforeach()

find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
	message(FATAL_ERROR "protoc-c is missing. ${missing_hint}")
endif()
