fs_library(monitor SOURCES http.c monitor.c process.c USES fs_base ${CMAKE_DL_LIBS})
# Not linked: http.c loads it.
target_include_directories(fs_monitor SYSTEM PRIVATE ${libmicrohttpd_INCLUDE_DIRS})
