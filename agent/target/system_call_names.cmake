# Writes OUTPUT, the rows of a table of names, from the __NR_ macros of the kernel's HEADER.
execute_process(COMMAND ${COMPILER} -E -dM -include ${HEADER} -x c /dev/null
	OUTPUT_VARIABLE macros RESULT_VARIABLE status)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+\n" rows "${macros}")
if(NOT status EQUAL 0 OR NOT rows)
	message(FATAL_ERROR "${HEADER} names no system call. Install the kernel's headers (linux-libc-dev).")
endif()
list(TRANSFORM rows REPLACE "__NR_([a-z0-9_]+) ([0-9]+)" "[\\2] = \"\\1\",")
file(WRITE ${OUTPUT} ${rows})
